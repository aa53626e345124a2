// The names that the prompt knows.
//
// Each declaration is compiled in a namespace of its own, a cell, inside `__prompt`. Once it has run, its names are
// entered in the lookup table of `__prompt`, and those that they replace are struck out. Code that was compiled
// earlier keeps what it referred to. A cell's last declaration is named `__end`.
#pragma once

#include <reel/repl/internal/protocol.h>

#include <functional>
#include <memory>
#include <string>

namespace clang {
class ASTContext;
class DeclContext;
class FunctionDecl;
class Preprocessor;
class TranslationUnitDecl;
class VarDecl;
}  // namespace clang

namespace reel::repl {

/// The text that Clang parses, and where the user's part of it lies.
struct Span {
  std::string wrapped = {};
  std::size_t begin = 0;
  std::size_t end = 0;
};

class Scope {
 public:
  using IsOverload = std::function<bool(clang::FunctionDecl* newer, clang::FunctionDecl* older)>;

  /// `__prompt` must exist.
  Scope(clang::ASTContext& context, IsOverload is_overload);
  ~Scope();

  const clang::DeclContext& prompt() const;

  /// Notes in `compiled` what a parsed piece declares, replaces and mentions. Returns any variable whose initialiser
  /// names it where the user means the one that it replaces.
  const clang::VarDecl* survey(clang::TranslationUnitDecl& part, Role role, const Span& span,
                               clang::Preprocessor& preprocessor, Compiled& compiled);

  /// Publishes the names of the last survey, or hides them for good.
  void conclude(bool publishes);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reel::repl
