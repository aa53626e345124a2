// Completion and help, from Clang's tree of declarations. Clang's own completer misses a precompiled class's members.
#pragma once

#include <string>
#include <vector>

namespace clang {
class DeclContext;
class NamedDecl;
}  // namespace clang

namespace reel::repl {

/// A variable's type, as the user would write it.
std::string type_name(const clang::NamedDecl& variable);

/// A template's full name, with no arguments at any level.
std::string template_name(const clang::NamedDecl& instance);

/// A null `owner` stands for everything that needs no qualifier at the prompt.
class Names {
 public:
  explicit Names(const clang::DeclContext& prompt) : prompt_(prompt) {}

  /// Null if a path such as `reel::nn` names no such thing.
  const clang::DeclContext* find_namespace(const std::string& path) const;
  const clang::DeclContext* find_class(const std::string& path) const;

  std::vector<std::string> complete(const clang::DeclContext* owner, const std::string& start) const;
  /// The fields of the structs that a function or a class's constructors take.
  std::vector<std::string> options(const clang::DeclContext* owner, const std::string& name) const;
  /// Where the name is declared, and then each declaration as it is written there, with its comment.
  std::vector<std::string> help(const clang::DeclContext* owner, const std::string& name) const;

 private:
  using Contexts = std::vector<const clang::DeclContext*>;
  using Decls = std::vector<const clang::NamedDecl*>;

  Contexts searched_for(const clang::DeclContext* owner) const;
  Decls find(const clang::DeclContext* owner, const std::string& name) const;
  Decls find_anywhere(const clang::DeclContext* owner, const std::string& name) const;
  const clang::NamedDecl* find_path(const std::string& path) const;

  const clang::DeclContext& prompt_;
};

}  // namespace reel::repl
