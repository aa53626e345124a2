#pragma once

#include <reel/plot/internal/picture.h>
#include <reel/plot/internal/text.h>

#include <string>

namespace reel::plot::detail {

struct Point {
  double x = 0;
  double y = 0;
};

struct Box {
  double left = 0;
  double top = 0;
  double width = 0;
  double height = 0;

  double right() const { return left + width; }
  double bottom() const { return top + height; }
  Point center() const { return {left + (width / 2), top + (height / 2)}; }
};

inline constexpr Rgb kInk{36, 41, 47};
inline constexpr Rgb kFaintInk{101, 109, 118};

struct Font {
  double size = 12;
  Align align = Align::center;
  Rgb color = kInk;
  bool bold = false;
  int degrees = 0;  ///< Clockwise.
};

/// An estimate, as the viewer chooses the typeface.
double text_width(const std::string& text, double size = 12);

/// "x y", for a path.
std::string coordinates(Point point);
/// ` name="value"`.
std::string attribute(const std::string& name, double value);
std::string attribute(const std::string& name, Rgb color);

/// A document on a white ground, so that it can be read on a dark page too. Lengths are in pixels.
class Svg {
 public:
  /// Any text at all, centred on `at` from top to bottom, and shortened to fit `room`.
  void text(Point at, const std::string& words, double room, const Font& font = {});
  void rectangle(const Box& box, Rgb color);
  /// `attributes` say how it is painted.
  void path(const std::string& data, const std::string& attributes);
  void image(const Box& box, const Picture& picture);

  /// A figure's title, at its top, and its notes. Each returns the height at which the next thing can start.
  double title(const std::string& words, double width);
  double note(const std::string& words, double left, double top, double room);

  std::string finished(double width, double height) const;

 private:
  std::string body_;
};

}  // namespace reel::plot::detail
