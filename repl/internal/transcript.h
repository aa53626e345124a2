// The pieces of input that worked, and the program that they make.
#pragma once

#include <reel/repl/internal/protocol.h>
#include <reel/repl/internal/text/captures.h>

#include <cstddef>
#include <string>
#include <vector>

namespace reel::repl {

struct Step {
  enum class Printing { none, stream, boolean, show, discard };

  Role role = Role::statement;
  Code code = {};
  Printing printing = Printing::none;  ///< How a program shows an expression's value.
  std::size_t first_entity = 0;        ///< It declares those from this up to `end_entity`.
  std::size_t end_entity = 0;
  std::vector<Mention> mentions = {};
};

struct Transcript {
  std::vector<Step> steps;
  std::vector<Entity> entities;
  std::vector<bool> is_replaced;  ///< For each entity.
};

/// A program that does the same. Variables and statements go in `main` where they can, and replaced names get a number.
std::string write_program(const Transcript& transcript);

}  // namespace reel::repl
