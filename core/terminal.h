// What standard output leads to.
#pragma once

#include <string>

namespace reel {

/// What the output can show.
struct Terminal {
  int columns = 0;  ///< 0 if it is no terminal.
  bool unicode = false;
  bool color = false;
  bool true_color = false;  ///< 24 bits, as opposed to a palette of 256.

  /// Asks the front end if there is one, and otherwise the terminal, the locale, TERM, COLORTERM and NO_COLOR.
  static Terminal of_standard_output();
};

/// A program that shows this process's standard output among pictures, as a notebook does.
class FrontEnd {
 public:
  virtual ~FrontEnd();

  /// What its text can show.
  virtual Terminal terminal() const = 0;
  /// Shows `content` of a MIME type such as "image/svg+xml", or else `plain_text`, after all that has been printed.
  /// Any thread may call it.
  virtual void display(const std::string& type, const std::string& content, const std::string& plain_text) = 0;
};

/// Null unless one has been set.
FrontEnd* front_end();
/// The caller keeps it alive until another, or null, is set.
void set_front_end(FrontEnd* chosen);

}  // namespace reel
