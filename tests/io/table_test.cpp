#include <reel/core/ops/creation.h>
#include <reel/io/table.h>

#include <cmath>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using Names = std::vector<std::string>;

io::Table people() {
  io::Table table;
  table.set("Name", {"ann", "", "cy"});
  table.set("age", tensor({30, 41, 52}, {.dtype = uint8}));
  table.set("# score", tensor({0.5, 1.5, NAN}));
  return table;
}

TEST(Table, FindsColumnsByName) {
  io::Table table = people();
  EXPECT_EQ(table.numeric_columns(), (Names{"age", "# score"}));
  EXPECT_TRUE(near(table.to_tensor({"score", "AGE"}), tensor({{0.5, 30}, {1.5, 41}, {NAN, 52}})));
  EXPECT_TRUE(identical(table.numbers("age"), tensor({30, 41, 52})));
  EXPECT_EQ(table.text("score"), (Names{"0.5", "1.5", ""}));
  EXPECT_TRUE(throws<ValueError>([&] { table.numbers("height"); }, {"'height'", "'Name', 'age'"}));
  EXPECT_TRUE(throws<ValueError>([&] { table.to_tensor({"name"}); }, {"text", "'ann'", "Categories"}));
  table.set("NAME", table.text("name"));
  EXPECT_FALSE(table.contains("name"));
}

TEST(Table, RefusesValuesThatADtypeCannotHold) {
  const io::Table table({"a", "b", "c"}, tensor({{1, 300, 1e39}, {NAN, 0.5, 0}}, {.dtype = float64}));
  EXPECT_TRUE(throws<ValueError>([&] { table.to_tensor({"a"}, int64); }, {"row 1", "'a'", "missing"}));
  EXPECT_TRUE(throws<ValueError>([&] { table.to_tensor({"b"}, uint8); }, {"row 0", "300"}));
  EXPECT_TRUE(throws<ValueError>([&] { table.to_tensor({"b"}, int32); }, {"row 1", "0.5"}));
  EXPECT_TRUE(throws<ValueError>([&] { table.to_tensor({"c"}); }, {"float32"}));
}

TEST(Table, GivesBackALongMatrix) {
  const Tensor matrix = arange(15000.0).reshape({5000, 3});
  EXPECT_TRUE(identical(io::Table({"a", "b", "c"}, matrix).to_tensor({"a", "b", "c"}), matrix));
  EXPECT_TRUE(throws<ShapeError>([&] { io::Table({"a", "b"}, matrix); }, {"[5000, 3]"}));
}

TEST(Table, SelectsRowsAndColumns) {
  const io::Table table = people();
  EXPECT_EQ(table.select({"age", "name"}).columns(), (Names{"age", "Name"}));
  EXPECT_EQ(table.drop({"name", "score"}).columns(), Names{"age"});
  EXPECT_EQ(table.take(tensor({-1, 0, 0})).text("name"), (Names{"cy", "ann", "ann"}));
  EXPECT_EQ(table.take(table.numbers("age") > 35).text("age"), (Names{"41", "52"}));
  EXPECT_EQ(table.drop_missing().text("age"), Names{"30"});
  EXPECT_EQ(table.drop_missing({"score"}).text("age"), (Names{"30", "41"}));
  EXPECT_TRUE(throws<IndexError>([&] { table.take(tensor({3})); }));
  EXPECT_TRUE(throws<ShapeError>([&] { table.take(tensor({true})); }));
}

TEST(Table, IsAValue) {
  const io::Table original = people();
  io::Table copy = original;
  copy.fill_missing("name", "bob");
  copy.fill_missing("score", 9);
  const Tensor ages = tensor({1, 2, 3});
  copy.set("age", ages);
  ages += 1;
  copy.numbers("age") += 1;
  EXPECT_EQ(to_string(copy),
            "Table [3, 3]\n  Name  age  # score\n   ann    1      0.5\n   bob    2      1.5\n    cy    3        9");
  EXPECT_EQ(to_string(original), to_string(people()));
  EXPECT_TRUE(throws<ShapeError>([&] { copy.set("more", tensor({1})); }, {"'more'", "1 rows", "3"}));
}

}  // namespace
}  // namespace reel::test
