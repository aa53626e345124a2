// What the engine and reel-compiler say to each other. Both come from one build, so there is no version.
#pragma once

#include <cstddef>
#include <string>
#include <tuple>
#include <vector>

namespace reel::repl {

/// The descriptor on which reel-compiler finds its socket.
inline constexpr int kCompilerSocket = 3;

// Names that compiled code and the engine share.
inline constexpr const char* kCheckpoint = "__reel_checkpoint";
inline constexpr const char* kThreadVariable = "__reel_thread_variable";
inline constexpr const char* kSessionHandle = "__reel_session";

/// Where a piece of input is compiled.
enum class Role {
  directive,    ///< For the preprocessor, outside any namespace.
  global,       ///< A declaration that must be outside any namespace, such as a specialisation of std::hash.
  declaration,  ///< In a namespace of its own.
  statement,    ///< In a function.
  expression,   ///< Likewise, and its value is shown.
};

/// A place in what the user gave.
struct Place {
  std::string file = {};  ///< Such as "In[3]".
  int line = 1;
  int column = 1;

  auto fields() { return std::tie(file, line, column); }
};

/// A name, with what stands before it: `nn` `::` `Dense`, or `x` `.` `reshape`.
struct Name {
  std::string owner = {};
  std::string access = {};
  std::string word = {};

  auto fields() { return std::tie(owner, access, word); }
};

struct Request {
  enum class Kind {
    compile,
    complete,  ///< The names that start with `name`.
    options,   ///< The fields of the option structs that the function `name` takes.
    help,
    // One of these follows each `compile` that succeeds.
    drop,     ///< Forget it.
    keep,     ///< Its code is linked, but failed: keep its names hidden.
    publish,  ///< Its names take the place of earlier ones.
  };

  Kind kind = Kind::compile;
  Role role = Role::statement;
  std::string text = {};
  Place place = {};
  bool time_templates = false;
  Name name = {};

  auto fields() { return std::tie(kind, role, text, place, time_templates, name); }
};

struct Diagnostic {
  enum class Level { note, warning, error };
  /// What the engine can do about an error that comes only from how it places code.
  enum class Remedy { none, drop_capture_default, capture_by_name, place_globally };

  Level level = Level::error;
  std::string text = {};
  Place place = {};
  std::string source_line = {};
  bool in_input = false;  ///< As opposed to a header.
  Remedy remedy = Remedy::none;
  std::size_t offset = 0;  ///< In the request's text, for a remedy.

  auto fields() { return std::tie(level, text, place, source_line, in_input, remedy, offset); }
};

/// Something that an input declares. They are numbered from 0 in the order in which they are published.
struct Entity {
  enum class Kind { variable, constant, function, type, other };

  Kind kind = Kind::other;
  std::string name = {};
  std::string type = {};   ///< Of a variable or constant.
  bool is_nested = false;  ///< In one of the user's namespaces.

  auto fields() { return std::tie(kind, name, type, is_nested); }
};

struct Mention {
  std::size_t entity = 0;
  std::size_t offset = 0;

  auto fields() { return std::tie(entity, offset); }
};

struct TemplateCost {
  std::string name = {};
  int instances = 0;
  double seconds = 0;

  auto fields() { return std::tie(name, instances, seconds); }
};

struct Compiled {
  std::string object = {};  ///< An ELF object file. Empty if compiling failed.
  std::string entry = {};   ///< Its function that takes a `Display`, runs the initialisers and then any statement.
  std::vector<Entity> declared = {};
  std::vector<std::size_t> replaced = {};
  std::vector<Mention> mentions = {};  ///< Of entities, its own among them.
  bool lacks_definitions = false;      ///< It declares something that a later piece may define.
  std::vector<TemplateCost> templates = {};
  double optimising_seconds = 0;

  auto fields() {
    return std::tie(object, entry, declared, replaced, mentions, lacks_definitions, templates, optimising_seconds);
  }
};

/// A request gets `started`, any number of diagnostics, and then `done` or `died`.
struct Reply {
  enum class Kind { started, diagnostic, done, died };

  Kind kind = Kind::done;
  int process = 0;  ///< SIGTERM to it abandons the request.
  Diagnostic diagnostic = {};
  Compiled compiled = {};
  std::vector<std::string> texts = {};  ///< Completions, or help.

  auto fields() { return std::tie(kind, process, diagnostic, compiled, texts); }
};

}  // namespace reel::repl
