#pragma once

#include <memory>
#include <set>
#include <string>

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace reel::repl {

/// Makes each of Clang's modules fit to be linked with those before it, optimises it, and writes it as an object file.
class ObjectGenerator {
 public:
  ObjectGenerator();
  ~ObjectGenerator();

  /// Adds the function `entry`, which runs the initialisers and then passes its argument to `body`, if that exists.
  std::string generate(llvm::Module& module, const std::string& entry, const std::string& body);

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
  std::set<std::string> defined_;  // by earlier modules, of what Clang would define again
};

}  // namespace reel::repl
