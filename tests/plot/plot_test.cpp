#include <gtest/gtest.h>
#include <reel/core/core.h>
#include <reel/io/image.h>
#include <reel/io/text.h>
#include <reel/plot/plot.h>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <limits>
#include <sstream>

#include "tests/support/checks.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

using plot::Figure;
using Strings = std::vector<std::string>;
using Numbers = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLargest = std::numeric_limits<double>::max();
constexpr Terminal kRich{.columns = 80, .unicode = true, .color = true};

// Each stretch of text between an opening and the next closing.
Strings between(const std::string& text, const std::string& opening, const std::string& closing) {
  Strings found;
  for (std::size_t at = 0; (at = text.find(opening, at)) != std::string::npos;) {
    at += opening.size();
    found.push_back(text.substr(at, text.find(closing, at) - at));
  }
  return found;
}

Strings texts_of(const Figure& figure) {
  Strings texts = between(figure.svg(), "<text ", "</text>");
  for (std::string& text : texts) text.erase(0, text.find('>') + 1);
  return texts;
}

struct Point {
  double x;
  double y;
};

// The corners of the first path in the first series's colour.
std::vector<Point> first_series(const Figure& figure) {
  std::vector<Point> points;
  for (std::string path : between(figure.svg(), "<path d=\"", "/>")) {
    if (path.find("rgb(31,119,180)") == std::string::npos) continue;
    path.resize(path.find('"'));
    for (std::size_t at = 0; (at = path.find("h0")) != std::string::npos;) path.erase(at, 2);
    std::ranges::replace_if(path, [](char letter) { return letter >= 'A'; }, ' ');
    std::istringstream numbers(path);
    for (Point point{}; numbers >> point.x >> point.y;) points.push_back(point);
    break;
  }
  return points;
}

// Each bar's height as a share of the tallest, times that one's count.
Numbers bar_counts(const Figure& figure, double greatest) {
  const std::vector<Point> corners = first_series(figure);
  Numbers heights;
  for (std::size_t i = 0; i < corners.size(); i += 4) heights.push_back(corners[i].y - corners[i + 1].y);
  const double tallest = std::ranges::max(heights);
  for (double& height : heights) height = std::round(height / tallest * greatest);
  return heights;
}

// The first picture in a figure's SVG, decoded by stb_image.
Tensor first_picture(const Figure& figure) {
  const std::string digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const Strings pictures = between(figure.svg(), "base64,", "\"");
  std::string bytes;
  unsigned bits = 0;
  int count = 0;
  for (const char digit : pictures.at(0)) {
    if (digit == '=') break;
    bits = (bits << 6) | digits.find(digit);
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  const TemporaryFolder folder;
  io::save_text(folder / "picture.png", bytes);
  return io::load_image(folder / "picture.png");
}

nn::History history_of(const Numbers& losses, const std::string& metric = "accuracy") {
  nn::History history;
  for (const double loss : losses) {
    nn::Logs logs;
    logs.set("loss", loss);
    logs.set(metric, 1 - loss);
    logs.set("val_loss", 2 * loss);
    history.append(logs);
  }
  return history;
}

// One figure of each kind, with the label wherever a text can go.
std::vector<Figure> labelled(const std::string& label) {
  const plot::ChartOptions options{.title = label, .x_label = label, .y_label = label, .names = {label}};
  return {plot::line({1, 3, 2}, options),
          plot::scatter({1, 2}, {3, 4}, {0, 0}, options),
          plot::histogram({1, 2, 2.5}, {.title = label, .x_label = label, .name = label}),
          plot::curves(history_of({0.5, 0.25}, label), {.title = label}),
          plot::images(rand({3, 1, 28, 28}), {.title = label, .labels = {label, label, label}}),
          plot::confusion_matrix(eye(2), {.title = label, .names = {label, label}})};
}

// In columns, for text whose only wide characters are Chinese.
int widest_line(const std::string& text) {
  int widest = 0;
  int width = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte == 0x1b) i = text.find('m', i);
    if (byte == '\n') width = 0;
    if (byte >= ' ' && (byte & 0xC0) != 0x80) width += byte >= 0xE4 && byte <= 0xE9 ? 2 : 1;
    widest = std::max(widest, width);
  }
  return widest;
}

bool is_plain_ascii(const std::string& text) {
  return std::ranges::all_of(text, [](char letter) { return letter == '\n' || (letter >= ' ' && letter <= '~'); });
}

TEST(Plot, PointsLieBesideTheirTicksInText) {
  const Figure figure = plot::scatter({0, 5, 10}, {0, 40, 10}, {.title = "T", .x_label = "x", .y_label = "y"});
  EXPECT_EQ(figure.text({.columns = 26}),
            "              T\n"
            "y\n"
            "40 +          *\n"
            "   |\n"
            "   |\n"
            "30 +\n"
            "   |\n"
            "   |\n"
            "20 +\n"
            "   |\n"
            "   |\n"
            "10 +                    *\n"
            "   |\n"
            "   |\n"
            " 0 +*\n"
            "   ++---------+---------+\n"
            "    0         5        10\n"
            "              x\n");
}

TEST(Plot, PointsLieInProportionInSvg) {
  const auto shares = [](const Figure& figure) {
    const std::vector<Point> at = first_series(figure);
    EXPECT_TRUE(at.at(0).x < at.at(2).x && at[0].y > at[2].y);
    return tensor({(at[1].x - at[0].x) / (at[2].x - at[0].x), (at[1].y - at[0].y) / (at[2].y - at[0].y)});
  };
  EXPECT_TRUE(near(shares(plot::line({0, 1, 4}, {-1, 2, 3})), tensor({0.25, 0.75}), 1e-3));
  EXPECT_TRUE(near(shares(plot::scatter({1, 10, 1e4}, {1e-3, 0.1, 10}, {.log_x = true, .log_y = true})),
                   tensor({0.25, 0.5}), 1e-3));
  EXPECT_TRUE(near(shares(plot::line({-kLargest, kLargest / 2, kLargest})), tensor({0.5, 0.75}), 1e-3));
}

TEST(Plot, ALineIsCutAtTheEndsOfItsRange) {
  const std::vector<Point> whole = first_series(plot::line({0, 1}, {0, 1}, {.x_range = {0, 1}, .y_range = {0, 1}}));
  const std::vector<Point> cut = first_series(plot::line({0, 1}, {0, 4}, {.x_range = {0, 1}, .y_range = {0, 1}}));
  EXPECT_EQ(cut.at(1).y, whole.at(1).y);
  EXPECT_NEAR(cut[1].x, std::lerp(whole[0].x, whole[1].x, 0.25), 0.01);
}

TEST(Plot, TicksAreRoundAndDistinct) {
  const std::vector<std::pair<Figure, Strings>> cases{
      {plot::line({0.981, 0.993}), {"0", "1", "0.982", "0.992"}},
      {plot::line({-1, 1.5}), {"-1.0", "0.0", "1.5"}},
      {plot::line({0, 2e6}), {"5e5", "1e6", "1.5e6"}},
      {plot::line({1e9, 1e9 + 4}), {"1e9", "1.000000001e9"}},
      {plot::line({1e-4, 1}, {.log_y = true}), {"1e-4", "0.001", "0.1"}},
      {plot::line({2, 60}, {.log_y = true}), {"2", "5", "10", "20", "50"}},
      {plot::line({7, 7}), {"7"}}};
  for (const auto& [figure, ticks] : cases) {
    const Strings texts = texts_of(figure);
    for (const std::string& tick : ticks)
      EXPECT_EQ(std::ranges::count(texts, tick), 1) << tick << '\n' << figure.text();
  }
}

TEST(Plot, WhatCannotBeDrawnLeavesAGapAndANote) {
  const Figure gaps = plot::line({1, 2, NAN, 3, 4, -kInfinity, 0}, {.log_y = true});
  EXPECT_TRUE(mentions(gaps.text(), {"Not drawn: 2 values NaN or infinite, 1 value not above 0"}));
  const std::vector<Point> points = first_series(gaps);
  ASSERT_EQ(points.size(), 4);
  std::ostringstream second_stroke;
  second_stroke << 'M' << points[2].x << ' ' << points[2].y << 'L';
  EXPECT_TRUE(mentions(gaps.svg(), {second_stroke.str(), "2 values NaN"}));
  EXPECT_TRUE(
      mentions(plot::histogram({NAN, 1, 9}, {.range = {0, 2}}).text(), {"1 value NaN", "1 value out of range"}));
  EXPECT_TRUE(mentions(plot::image(tensor({{0.0, NAN}})).text(), {"1 value NaN"}));
  for (const Figure& empty : {plot::line(Numbers()), plot::line(zeros({0, 3})), plot::histogram(zeros({0})),
                              plot::curves(nn::History()), plot::confusion_matrix(zeros({0}), zeros({0}))}) {
    EXPECT_TRUE(mentions(empty.text(), {"No data"}));
    EXPECT_TRUE(mentions(empty.svg(), {"No data"}));
  }
  EXPECT_TRUE(mentions(plot::images(zeros({0, 1, 4, 4})).svg(), {"No pictures"}));
}

TEST(Plot, AnyPairOfExtremesGivesFiniteCoordinates) {
  const Numbers extremes{-kLargest, -1,   0,     5e-324,   1e-300,    1,  1 + 2e-16,
                         1 + 1e-11, 1e15, 1e300, kLargest, kInfinity, NAN};
  for (const double a : extremes) {
    for (const double b : extremes) {
      for (const Figure& figure :
           {plot::line({a, b}, {b, a}), plot::scatter({a, b}, {a, b}, {.log_x = true, .log_y = true}),
            plot::line({a, b}, {.y_range = {.min = 0.5}}), plot::histogram({a, b, b})}) {
        const std::string svg = figure.svg();
        for (const char* bad : {"NaN\"", "MNaN", "LNaN", " NaNL", "nan", "inf\"", "e+"}) {
          ASSERT_EQ(svg.find(bad), std::string::npos) << a << ' ' << b << '\n' << svg;
        }
        ASSERT_LT(svg.size(), 6000) << a << ' ' << b;
        ASSERT_LT(widest_line(figure.text(kRich)), 80);
      }
    }
  }
}

TEST(Plot, MillionsOfPointsMakeASmallFileThatKeepsEachSpike) {
  const Tensor y = rand({2'000'000});
  y[1'234'567] = 50;
  y[77] = -50;
  const Figure line = plot::line(y, {.y_range = {-50, 50}});
  EXPECT_LT(line.svg().size(), 60'000);
  const auto [top, bottom] = std::ranges::minmax(first_series(line), {}, &Point::y);
  const std::vector<Point> ends =
      first_series(plot::line({77, 1'234'567, 1'999'999}, {-50, 50, 0}, {.y_range = {-50, 50}}));
  EXPECT_NEAR(top.x, ends.at(1).x, 0.1);
  EXPECT_EQ(top.y, ends[1].y);
  EXPECT_EQ(bottom.y, ends[0].y);
  EXPECT_LT(plot::scatter(randn({1'000'000}), randn({1'000'000})).svg().size(), 300'000);
  EXPECT_LT(plot::line(randn({50'000}), randn({50'000})).svg().size(), 300'000);
}

TEST(Plot, HistogramsCountAsNumPyDoes) {
  EXPECT_EQ(bar_counts(plot::histogram({0, 0.5, 1, 1, 1.5, 2, 2.5, 3, 3}, {.bins = 3}), 4), (Numbers{2, 3, 4}));
  EXPECT_EQ(bar_counts(plot::histogram({-1, 0, 1, 2, 2, 9}, {.bins = 2, .range = {0, 2}}), 3), (Numbers{1, 3}));
  EXPECT_EQ(bar_counts(plot::histogram(tensor({{3, 4, 4}, {5, 5, 5}})), 3), (Numbers{1, 2, 3}));
  EXPECT_EQ(bar_counts(plot::histogram({0.25, 0.25}), 2), (Numbers{2}));
  EXPECT_EQ(texts_of(plot::histogram({1, 1}, {.range = {.min = 1}})).front(), "1.0");
  EXPECT_EQ(bar_counts(plot::histogram(arange(1000)), 50), Numbers(20, 50));
}

TEST(Plot, CurvesPairEachFigureWithItsValidationTwin) {
  const nn::History history = history_of({0.4, 0.2, 0.1});
  const Strings texts = texts_of(plot::curves(history));
  for (const char* once : {"loss", "accuracy", "training", "validation"})
    EXPECT_EQ(std::ranges::count(texts, once), 1) << once;
  EXPECT_EQ(plot::curves(history, {.figures = {"loss"}}).svg(),
            plot::line({1, 2, 3}, tensor({{0.4, 0.8}, {0.2, 0.4}, {0.1, 0.2}}, {.dtype = float64}),
                       {.title = "loss", .x_label = "epoch", .names = {"training", "validation"}})
                .svg());
}

TEST(Plot, ClassesAndSumsMakeSeries) {
  const Figure classes = plot::scatter({1, 2, 3}, {4, 5, 6}, {2, 0, 2}, {.title = "t", .names = {"a", "b", "c"}});
  const Figure sum =
      plot::scatter({2}, {5}, {.names = {"a"}}) + plot::scatter({1, 3}, {4, 6}, {.title = "t", .names = {"c"}});
  EXPECT_EQ(classes.svg(), sum.svg());
  EXPECT_TRUE(mentions(sum.text(), {"* a  o c"}));
  const Strings dot_sizes =
      between(plot::scatter(arange(999), arange(999), arange(999) > 9).svg(), "h0\" ", " stroke-opacity");
  EXPECT_EQ(between(dot_sizes.at(2), "width=", " "), between(dot_sizes.at(3), "width=", " "));
  EXPECT_TRUE(mentions(plot::scatter(arange(50), arange(50), arange(50)).text(), {" 19 ", "and 30 more"}));
}

TEST(Plot, PicturesKeepTheirPixels) {
  const Tensor colors = randint(0, 256, {3, 5, 7}).to(uint8);
  if (throws<IOError>([&] { first_picture(plot::image(colors)); }, {"stb_image"})) GTEST_SKIP() << "no stb_image";
  EXPECT_TRUE(identical(first_picture(plot::image(colors)), colors));
  EXPECT_TRUE(identical(first_picture(plot::images(colors.unsqueeze(0) / 255.0)), colors));
  const auto greens = [](const Figure& figure) { return first_picture(figure)[1].to_vector<int>(); };
  EXPECT_EQ(greens(plot::image(tensor({{0.2, 0.4}}))), (std::vector{51, 102}));
  EXPECT_EQ(greens(plot::image(tensor({{-1.0, 0.0, 4.0, kInfinity}}))), (std::vector{0, 51, 255, 0}));
  EXPECT_EQ(greens(plot::image(tensor({{-1, 2, 20}}), {.range = {0, 10}})), (std::vector{0, 51, 255}));
  EXPECT_EQ(greens(plot::image(tensor({{{0.0, 0.0}}, {{1.0, 0.2}}}))), (std::vector{0, 204}));
}

TEST(Plot, PicturesInTextAreInkOrColour) {
  const Tensor halves = tensor({{{1, 0}, {1, 0}}, {{0, 1}, {1, 0}}});
  EXPECT_EQ(plot::images(halves, {.labels = tensor({7, 8})}).text({.columns = 3}), "@\n7\n\n++\n8\n");
  EXPECT_TRUE(mentions(plot::image(halves[1]).text({.columns = 3, .unicode = true, .color = true}),
                       {"\x1b[38;5;231;48;5;16m▄"}));
  const Figure many = plot::images(zeros({1000, 2, 2}), {.labels = arange(1000), .limit = 3});
  EXPECT_EQ(texts_of(many), (Strings{"0", "1", "2", "The first 3 of 1000 pictures"}));
}

TEST(Plot, AConfusionMatrixHasTrueClassesInRows) {
  const Tensor truth = tensor({0, 0, 0, 0, 1});
  const Tensor predicted = tensor({0, 1, 1, 1, 1});
  const Figure figure = plot::confusion_matrix(truth, predicted, {.names = {"cat", "dog"}});
  EXPECT_EQ(figure.text(),
            "     predicted\n"
            "true cat dog\n"
            " cat   1   3\n"
            " dog   .   1\n"
            "2 of 5 right (40%)\n");
  EXPECT_EQ(plot::confusion_matrix(tensor({{1, 3}, {0, 1}}), {.names = {"cat", "dog"}}).svg(), figure.svg());
  EXPECT_EQ(plot::confusion_matrix(truth, one_hot(predicted, 2) * 0.5, {.names = {"cat", "dog"}}).svg(), figure.svg());
  const Strings texts = texts_of(plot::confusion_matrix(truth, predicted, {.normalize = true}));
  EXPECT_EQ(Strings(texts.begin(), texts.begin() + 4), (Strings{"25", "75", "0", "100"}));
  const Figure large = plot::confusion_matrix(eye(1000));
  EXPECT_LT(large.svg().size(), 30'000);
  EXPECT_TRUE(mentions(large.text(), {"1000 classes", "1000 of 1000 right"}));
}

TEST(Plot, AConfusionMatrixFlattersNoModel) {
  const Figure diverged =
      plot::confusion_matrix(one_hot(tensor({0, 1, 0}), 2), tensor({{NAN, NAN}, {0.0, 1.0}, {1.0, NAN}}));
  EXPECT_TRUE(mentions(diverged.text(), {"1 of 1 right", "2 samples with NaN scores"}));
  const Strings texts = texts_of(plot::confusion_matrix(tensor({{9999, 1}, {0, 0}}), {.normalize = true}));
  EXPECT_EQ(Strings(texts.begin(), texts.begin() + 3), (Strings{"&gt;99.9", "&lt;0.1", "0"}));
  EXPECT_TRUE(throws<ValueError>([] { plot::confusion_matrix(tensor({1}), tensor({{0.9}})); }, {"> threshold"}));
}

TEST(Plot, LabelsStayText) {
  struct Case {
    std::string label, in_svg, in_unicode, in_ascii;
  };
  const std::vector<Case> cases{{"<a>&\"", "&lt;a&gt;&amp;\"", "<a>&\"", "<a>&\""},
                                {"\x1b[2J", "\\x1b[2J", "\\x1b[2J", "\\x1b[2J"},
                                {std::string("\0\n\r", 3), "\\x00\\n\\x0d", "\\x00\\n\\x0d", "\\x00\\n\\x0d"},
                                {"é日", "é日", "é日", "\\u00e9\\u65e5"},
                                {"\xc2\x9b", "\\u009b", "\\u009b", "\\u009b"},
                                {"\xef\xbf\xbf", "\\uffff", "\\uffff", "\\uffff"},
                                {std::string{'\xe2', '\x80', '\xae'}, "\\u202e", "\\u202e", "\\u202e"},
                                {"\xc0\xbc", "\\xc0\\xbc", "\\xc0\\xbc", "\\xc0\\xbc"},
                                {"\xed\xa0\x80", "\\xed\\xa0\\x80", "\\xed\\xa0\\x80", "\\xed\\xa0\\x80"},
                                {"a\xe6\x97", "a\\xe6\\x97", "a\\xe6\\x97", "a\\xe6\\x97"}};
  for (const auto& [label, in_svg, in_unicode, in_ascii] : cases) {
    for (const Figure& figure : labelled(label)) {
      EXPECT_TRUE(mentions(figure.svg(), {'>' + in_svg + '<'}));
      EXPECT_TRUE(mentions(figure.text(kRich), {in_unicode}));
      EXPECT_TRUE(mentions(figure.text(), {in_ascii}));
      EXPECT_TRUE(is_plain_ascii(figure.text()));
      EXPECT_TRUE(label == in_svg || figure.svg().find(label) == std::string::npos);
      EXPECT_TRUE(label == in_unicode || figure.text(kRich).find(label) == std::string::npos);
    }
  }
}

TEST(Plot, TextFitsEveryWidth) {
  for (const Figure& figure :
       labelled("a long label, 日本語 in part, that goes on and on for more than a narrow line")) {
    for (const int columns : {2, 3, 5, 8, 13, 21, 34, 55, 79, 80, 200}) {
      for (int abilities = 0; abilities < 4; ++abilities) {
        const Terminal terminal{.columns = columns, .unicode = abilities % 2 == 1, .color = abilities >= 2};
        const std::string text = figure.text(terminal);
        EXPECT_LT(widest_line(text), columns) << text;
        EXPECT_TRUE(terminal.color || text.find('\x1b') == std::string::npos);
        EXPECT_TRUE(terminal.unicode || std::ranges::none_of(text, [](char byte) { return (byte & 0x80) != 0; }));
      }
    }
  }
}

// NOLINTBEGIN(concurrency-mt-unsafe): the test has one thread
std::string printed_on_a_terminal(const Figure& figure, unsigned short columns) {
  const int screen = posix_openpt(O_RDWR | O_NOCTTY);
  EXPECT_TRUE(screen >= 0 && grantpt(screen) == 0 && unlockpt(screen) == 0);
  const winsize size{24, columns, 0, 0};
  ioctl(screen, TIOCSWINSZ, &size);
  std::cout.flush();
  const std::array outputs{dup(STDOUT_FILENO), open(ptsname(screen), O_WRONLY | O_NOCTTY)};
  dup2(outputs[1], STDOUT_FILENO);
  std::cout << figure;
  dup2(outputs[0], STDOUT_FILENO);
  for (const int output : outputs) close(output);
  std::string text;
  for (char byte = 0; read(screen, &byte, 1) == 1;) text += byte;
  close(screen);
  std::erase(text, '\r');
  return text;
}

TEST(Plot, PrintingSuitsWhereItGoes) {
  const Figure figure = plot::line({1, 2});
  setenv("TERM", "xterm", 1);
  setenv("LC_ALL", "C.UTF-8", 1);
  for (const char* name : {"NO_COLOR", "COLORTERM"}) unsetenv(name);
  EXPECT_EQ(printed_on_a_terminal(figure, 30), figure.text({.columns = 30, .unicode = true, .color = true}));
  testing::internal::CaptureStdout();
  std::cout << figure;
  EXPECT_EQ(testing::internal::GetCapturedStdout(), figure.text({.unicode = true}));
  EXPECT_EQ((std::ostringstream() << figure).str(), figure.text());
  setenv("NO_COLOR", "1", 1);
  setenv("LC_ALL", "C", 1);
  EXPECT_EQ(printed_on_a_terminal(figure, 40), figure.text({.columns = 40}));
}
// NOLINTEND(concurrency-mt-unsafe)

TEST(Plot, SavesOnlySvg) {
  const TemporaryFolder folder;
  const Figure figure = plot::line({1, 2});
  figure.save(folder / "a.svg");
  EXPECT_EQ((std::ostringstream() << std::ifstream(folder / "a.svg").rdbuf()).str(), figure.svg());
  EXPECT_TRUE(throws<ValueError>([&] { figure.save(folder / "a.png"); }, {"a.png", ".svg"}));
  EXPECT_TRUE(throws<IOError>([&] { figure.save(folder / "none/a.svg"); }, {"none/a.svg"}));
}

TEST(Plot, EveryDtypeOnTheDeviceDrawsAlike) {
  const Tensor bits = tensor({{0, 1, 1}, {1, 0, 1}, {0, 0, 1}});
  const auto all_kinds = [](const Tensor& x) {
    return plot::line(x).svg() + plot::histogram(x).svg() + plot::confusion_matrix(x).svg() +
           plot::image(x, {.range = {0, 1}}).svg() + plot::scatter(x[0], x[1], x[2]).svg();
  };
  for (const DType dtype : {bool_, uint8, int8, int32, int64, float16, bfloat16, float32}) {
    const Tensor strided = bits.transpose().contiguous().to(dtype).to(test_device()).transpose();
    EXPECT_EQ(all_kinds(is_floating(dtype) ? strided.detach().requires_grad_() : strided), all_kinds(bits.to(float64)))
        << dtype;
  }
  EXPECT_EQ(plot::line(std::vector{tensor(1.0).requires_grad_(), tensor(2.0)}).svg(), plot::line({1, 2}).svg());
  EXPECT_EQ(plot::line(tensor({{1, 2}}), {.names = {"a", "b"}}).svg(),
            (plot::line({1}, {.names = {"a"}}) + plot::line({2}, {.names = {"b"}})).svg());
  EXPECT_EQ(plot::line({0, 1}, {0, 0}).svg(), plot::line(zeros({2})).svg());
  EXPECT_EQ(plot::line(std::vector<std::size_t>{1, 2}).svg(), plot::line(tensor({{1}, {2}})).svg());
}

TEST(Plot, BadInputNamesItsFault) {
  const Tensor three = arange(3);
  EXPECT_TRUE(throws<ShapeError>([&] { plot::line(three, {1, 2}); }, {"plot::line", "x has 3 values", "y has 2"}));
  EXPECT_TRUE(throws<ShapeError>([] { plot::line(zeros({2, 3, 4})); }, {"[2, 3, 4]"}));
  EXPECT_TRUE(throws<ShapeError>([&] { plot::scatter(zeros({3, 2}), three); }, {"x must be [N]"}));
  EXPECT_TRUE(throws<ShapeError>([] { plot::images(zeros({2, 28, 28, 3})); }, {"[N, C, H, W]", "[2, 28, 28, 3]"}));
  EXPECT_TRUE(throws<ShapeError>([] { plot::image(zeros({784})); }, {"[784]"}));
  EXPECT_TRUE(throws<ShapeError>([] { plot::confusion_matrix(zeros({2, 3})); }, {"square", "[2, 3]"}));
  EXPECT_TRUE(throws<ShapeError>([&] { plot::confusion_matrix(three, arange(4)); }, {"[3] and [4]"}));
  EXPECT_TRUE(throws<ValueError>([&] { plot::confusion_matrix(three, three * 1e9); }, {"4999", "1000000000"}));
  EXPECT_TRUE(throws<ValueError>([] { plot::confusion_matrix(-eye(2)); }, {"cannot be -1"}));
  EXPECT_TRUE(throws<ValueError>([&] { plot::scatter(three, three, three / 2.0); }, {"whole", "0.5"}));
  EXPECT_TRUE(throws<IndexError>([&] { plot::scatter(three, three, three, {.names = {"a", "b"}}); }, {"class 2"}));
  EXPECT_TRUE(throws<ValueError>([&] { plot::line(three, {.names = {"a", "b"}}); }, {"names must have 1"}));
  EXPECT_TRUE(throws<ValueError>([&] { plot::line(three, {.y_range = {2, 1}}); }, {"y_range must rise"}));
  EXPECT_TRUE(throws<ValueError>([&] { plot::line(three, {.y_range = {0, 1}, .log_y = true}); }, {"above 0"}));
  EXPECT_TRUE(throws<ValueError>([&] { plot::histogram(three, {.bins = -1}); }, {"bins", "-1"}));
  EXPECT_TRUE(throws<ValueError>([] { plot::curves(history_of({1}), {.figures = {"lost"}}); }, {"'lost'", "'loss'"}));
  EXPECT_TRUE(throws<ValueError>([&] { plot::line(three) + plot::image(eye(2)); }, {"axes"}));
  EXPECT_TRUE(throws<ValueError>([] { plot::line(Tensor()); }, {"undefined"}));
  EXPECT_TRUE(throws<NoDataError>([] { plot::line(zeros({3}, {.device = "meta"})); }, {"meta"}));
}

}  // namespace
}  // namespace reel::test
