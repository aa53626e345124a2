#include <reel/plot/internal/svg.h>

#include <array>
#include <cmath>

namespace reel::plot::detail {
namespace {

constexpr double kLetterWidth = 0.6;  // as a share of the font's size

std::string number(double value) { return brief(std::round(value * 100) / 100); }

std::string escaped(const std::string& printable_text) {
  std::string result;
  for (const char letter : printable_text) {
    switch (letter) {
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '&': result += "&amp;"; break;
      default: result += letter;
    }
  }
  return result;
}

std::string attributes_of(const Box& box) {
  return attribute("x", box.left) + attribute("y", box.top) + attribute("width", box.width) +
         attribute("height", box.height);
}

int columns_in(double room, double size) { return static_cast<int>((room / (kLetterWidth * size)) + 0.01); }

}  // namespace

double text_width(const std::string& text, double size) { return kLetterWidth * size * width_of(printable(text)); }

std::string coordinates(Point point) { return number(point.x) + ' ' + number(point.y); }

std::string attribute(const std::string& name, double value) { return ' ' + name + "=\"" + number(value) + '"'; }

std::string attribute(const std::string& name, Rgb color) {
  return ' ' + name + "=\"rgb(" + brief(color.red) + ',' + brief(color.green) + ',' + brief(color.blue) + ")\"";
}

void Svg::text(Point at, const std::string& words, double room, const Font& font) {
  if (words.empty()) return;
  constexpr std::array kAnchors{"start", "middle", "end"};
  body_ += "<text" + attribute("x", at.x) + attribute("y", at.y + (0.35 * font.size)) +
           attribute("font-size", font.size) + attribute("fill", font.color) + " text-anchor=\"" +
           kAnchors[static_cast<int>(font.align)] + '"';
  if (font.bold) body_ += " font-weight=\"bold\"";
  if (font.degrees != 0) body_ += " transform=\"rotate(" + brief(font.degrees) + ' ' + coordinates(at) + ")\"";
  body_ += '>' + escaped(shortened(words, columns_in(room, font.size))) + "</text>\n";
}

void Svg::rectangle(const Box& box, Rgb color) {
  body_ += "<rect" + attributes_of(box) + attribute("fill", color) + "/>\n";
}

void Svg::path(const std::string& data, const std::string& attributes) {
  if (!data.empty()) body_ += "<path d=\"" + data + '"' + attributes + "/>\n";
}

void Svg::image(const Box& box, const Picture& picture) {
  body_ += "<image" + attributes_of(box) + R"( preserveAspectRatio="none")";
  if (picture.width < box.width) body_ += R"( image-rendering="optimizeSpeed" style="image-rendering:pixelated")";
  body_ += " xlink:href=\"" + picture.url() + "\"/>\n";
}

double Svg::title(const std::string& words, double width) {
  text({width / 2, 20}, words, width - 16, {.size = 15, .bold = true});
  return words.empty() ? 6 : 34;
}

double Svg::note(const std::string& words, double left, double top, double room) {
  for (const std::string& line : wrapped(words, columns_in(room, 11))) {
    text({left, top + 8}, line, room, {.size = 11, .align = Align::left, .color = kFaintInk});
    top += 16;
  }
  return top;
}

std::string Svg::finished(double width, double height) const {
  const Point corner{std::ceil(width), std::ceil(height)};
  return R"(<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink")" +
         attribute("width", corner.x) + attribute("height", corner.y) + " viewBox=\"0 0 " + coordinates(corner) +
         "\" font-family=\"Helvetica, Arial, sans-serif\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n" +
         body_ + "</svg>\n";
}

}  // namespace reel::plot::detail
