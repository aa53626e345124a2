#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/random.h>
#include <reel/data/splits.h>
#include <reel/data/table_encoder.h>
#include <reel/nn/layers/dense.h>
#include <reel/nn/layers/preparation.h>
#include <reel/nn/layers/sequential.h>

#include <algorithm>
#include <cmath>

#include "tests/io/bytes.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

using Names = std::vector<std::string>;

TEST(Categories, NumberNamesInOrder) {
  const auto pets = data::Categories::of({"dog", "", "Cat", "dog", "10"});
  EXPECT_EQ(pets.names(), (Names{"10", "Cat", "dog"}));
  EXPECT_TRUE(identical(pets.encode({"dog", "Cat"}), tensor({2, 1})));
  EXPECT_EQ(pets.decode(tensor({2, 0})), (Names{"dog", "10"}));
  EXPECT_EQ(data::Categories::of({"10", "9", "-1.5"}).names(), (Names{"-1.5", "9", "10"}));
  EXPECT_TRUE(throws<ValueError>([&] { pets.encode({"dog", "cat"}); }, {"row 1", "'cat'"}));
  EXPECT_TRUE(throws<ValueError>([&] { pets.encode({""}); }, {"missing"}));
  EXPECT_TRUE(throws<IndexError>([&] { pets.decode(tensor({3})); }, {"3"}));
  EXPECT_TRUE(throws<ValueError>([] { data::Categories(Names{"a", "a"}); }, {"repeated"}));
}

TEST(Categories, MatchANumberInAnySpellingUnlessThatIsAmbiguous) {
  const data::Categories codes(Names{"007", "True", "05", "5.0", "x"});
  EXPECT_TRUE(identical(codes.encode({"7", "7.0", "1", "TRUE", "05"}), tensor({0, 0, 1, 1, 2})));
  EXPECT_EQ(codes.find("5"), -1);
}

std::vector<std::int64_t> values(const Tensor& vector) { return vector.to_vector<std::int64_t>(); }

TEST(Splits, UseEachSampleOnceAndFollowOnlyTheirSeed) {
  const Tensor generator = generator_state().clone();
  const auto [train, test] = data::split_positions(50, {.test_share = 0.25, .seed = 3});
  EXPECT_TRUE(identical(generator_state(), generator));
  EXPECT_EQ(test.numel(), 13);
  std::vector<std::int64_t> all = values(train);
  for (const std::int64_t position : values(test)) all.push_back(position);
  std::ranges::sort(all);
  EXPECT_EQ(all, values(arange(50)));
  EXPECT_EQ(values(data::split_positions(50, {.test_share = 0.25, .seed = 3}).test), values(test));
  EXPECT_NE(values(data::split_positions(50, {.test_share = 0.25, .seed = 4}).test), values(test));

  for (const double share : {0.01, 0.99}) EXPECT_EQ(data::split_positions(2, {.test_share = share}).test.numel(), 1);
  EXPECT_TRUE(throws<ValueError>([] { data::split_positions(1); }, {"at least 2"}));
  EXPECT_TRUE(throws<ValueError>([] { data::split_positions(9, {.test_share = 20}); }, {"test_share"}));
}

TEST(Splits, HoldOutEachSampleAsOften) {
  std::vector<int> counts(5);
  for (std::uint64_t seed = 0; seed < 1000; ++seed) ++counts[data::split_positions(5, {.seed = seed}).test.item<int>()];
  for (const int count : counts) EXPECT_NEAR(count, 200, 50);  // four standard deviations
}

TEST(Splits, KeepEachClassInProportion) {
  Names labels(70, "a");
  labels.resize(95, "b");
  labels.resize(99, "");
  labels.emplace_back("rare");
  io::Table table;
  table.set("label", labels);
  for (std::uint64_t seed = 0; seed < 5; ++seed) {
    const Names test = data::stratified_split(table, "label", {.seed = seed}).test.text("label");
    EXPECT_EQ(test.size(), 20U);
    EXPECT_EQ(std::ranges::count(test, "a"), 14);
    EXPECT_EQ(std::ranges::count(test, "b"), 5);
    EXPECT_EQ(std::ranges::count(test, "rare"), 0);
  }

  const Tensor y = tensor({0.0, 0.0, 0.0, 0.0, 1.0, 1.0}).unsqueeze(1);
  const auto [train, test] = data::stratified_split({y * 10, y}, {.test_share = 0.5});
  EXPECT_TRUE(identical(train.x, train.y * 10));
  EXPECT_EQ(std::ranges::count(values(test.y), 1), 1);
  EXPECT_TRUE(throws<ValueError>([&] { data::stratified_positions(y / 2); }, {"0.5"}));
  EXPECT_TRUE(throws<ValueError>([] { data::stratified_positions(arange(9)); }, {"twice"}));
  EXPECT_TRUE(throws<ShapeError>([&] { data::random_split({y, arange(9)}); }, {"[6, 1]", "[9]"}));
}

io::Table animals() {
  io::Table table;
  table.set("time", tensor({1e15 + 1, 1e15 + 2, NAN, 1e15 + 7}, {.dtype = float64}));
  table.set("colour", {"red", "", "blue", "red"});
  table.set("constant", tensor({0.1, 0.1, 0.1, 0.1}));
  table.set("legs", tensor({4, 2, 4, 4}));
  table.set("kind", {"dog", "hen", "cat", "dog"});
  return table;
}

TEST(TableEncoder, FillsStandardisesAndEncodes) {
  const data::TableEncoder encoder(animals(), {.target = "KIND", .categorical = {"legs"}});
  EXPECT_EQ(encoder.features(), (Names{"time", "colour=blue", "colour=red", "constant", "legs=2", "legs=4"}));
  const double scale = std::sqrt(5.5);  // of 1, 2, 2 and 7, whose mean is 3
  EXPECT_TRUE(near(encoder.inputs(animals()), tensor({{-2 / scale, 0, 1, 0, 0, 1},
                                                      {-1 / scale, 0, 0, 0, 1, 0},
                                                      {-1 / scale, 1, 0, 0, 0, 1},
                                                      {4 / scale, 0, 1, 0, 0, 1}})));
  EXPECT_TRUE(identical(encoder.targets(animals()), tensor({1, 2, 0, 1})));

  io::Table fresh;
  fresh.set("legs", tensor({2.0}));
  fresh.set("constant", tensor({1.1}));
  fresh.set("colour", Names{"green"});
  EXPECT_TRUE(throws<ValueError>([&] { encoder.inputs(fresh); }, {"no column 'time'"}));
  fresh.set("time", tensor({NAN}));
  testing::internal::CaptureStderr();
  EXPECT_TRUE(near(encoder.inputs(fresh), tensor({{-1 / scale, 0, 0, 1, 1, 0}})));
  EXPECT_TRUE(mentions(testing::internal::GetCapturedStderr(), {"'colour'", "'green'"}));
  fresh.set("time", tensor({INFINITY}));
  EXPECT_TRUE(throws<ValueError>([&] { encoder.inputs(fresh); }, {"'time'", "infinite"}));
}

TEST(TableEncoder, LeavesANumericTargetAsItIsAndLimitsCategories) {
  const data::TableEncoder encoder(animals(), {.target = "legs", .columns = {"kind"}, .max_categories = 2});
  EXPECT_EQ(encoder.features(), Names{"kind=dog"});
  EXPECT_TRUE(identical(encoder.targets(animals()), tensor({{4.0}, {2.0}, {4.0}, {4.0}})));
  for (const char* target : {"time", "colour"}) {
    EXPECT_TRUE(throws<ValueError>([&] { data::TableEncoder(animals(), {.target = target}).targets(animals()); },
                                   {target, "missing"}));
  }
}

TEST(TableEncoder, IsSavedWithTheModel) {
  const data::TableEncoder encoder(animals(), {.target = "kind"});
  nn::Sequential model{nn::TableInput(encoder), nn::Dense(3)};
  const Tensor before = model.predict(encoder.inputs(animals()));
  const TemporaryFolder folder;
  model.save(folder / "model");
  nn::Sequential loaded = nn::Sequential::load(folder / "model");
  const data::TableEncoder stored = nn::table_encoder(loaded);
  EXPECT_TRUE(identical(loaded.predict(stored.inputs(animals().drop({"kind"}))), before));
  EXPECT_EQ(stored.classes().names(), (Names{"cat", "dog", "hen"}));
  EXPECT_TRUE(throws<ShapeError>([&] { loaded.predict(zeros({1, 4})); }, {"5 features"}));
  EXPECT_TRUE(throws<ValueError>([] { nn::table_encoder(nn::Dense(1)); }, {"no TableInput"}));
  for (const std::string& bad :
       Names{"{", R"({"version":2})", R"({"version":1,"target":3})", std::string(99999, '[')}) {
    EXPECT_TRUE(throws<ValueError>([&] { data::TableEncoder::from_json(bad); }, {"stored text"}));
  }
}

TEST(TableEncoder, HasANewFileReadAsTheFirstWas) {
  const TemporaryFolder folder;
  const auto load = [&](const std::string& text, const io::CsvOptions& options = {}) {
    return io::load_csv(write_file(folder / "table", text), options);
  };
  const io::Table first =
      load("code;doors;n\n01;none;0,5\n1;2;2.467,5\nW;many;1.234\n", {.text_columns = {"code", "doors"}});
  const auto encoder = data::TableEncoder::from_json(data::TableEncoder(first.take(tensor({0, 1, 2}))).to_json());
  const std::string fresh = "code\tdoors\tn\n01\tnone\t1.234\n1\t2\t1.234\n";
  EXPECT_TRUE(
      near(encoder.inputs(load(fresh, encoder.csv_options())), tensor({{1, 0, 0, 0, 0, 1, 0}, {0, 1, 0, 1, 0, 0, 0}})));
  const std::vector<std::pair<Names, std::string>> cases = {
      {{}, "'code'"}, {{"code"}, "'doors'"}, {{"code", "doors"}, "'n'"}};
  for (const auto& each : cases) {
    EXPECT_TRUE(throws<ValueError>([&] { encoder.inputs(load(fresh, {.text_columns = each.first})); },
                                   {each.second, "csv_options"}));
  }
}

TEST(Standardize, UsesTheTrainingFiguresAndIsSavedWithTheModel) {
  const Tensor samples = tensor({{10000, 5, NAN}, {10002, 5, 1}, {10004, 5, 5}});
  nn::Sequential model{nn::Standardize(samples)};
  const TemporaryFolder folder;
  model.save(folder / "model");
  const Tensor got = nn::Sequential::load(folder / "model").predict(tensor({{10004, 6, NAN}, {NAN, 5, 7}}));
  EXPECT_TRUE(near(got, tensor({{std::sqrt(1.5), 1, 0}, {0, 0, 2}})));
  EXPECT_TRUE(model.parameters().empty());
  EXPECT_TRUE(throws<ShapeError>([&] { model(zeros({2, 1})); }, {"3 features"}));
  EXPECT_TRUE(throws<ValueError>([] { nn::Standardize(tensor({{1, INFINITY}})); }, {"feature 1"}));
}

TEST(Standardize, WorksAlongAnyAxisOfFeatures) {
  const Tensor images = arange(8, {.dtype = uint8}).reshape({2, 2, 1, 2});
  nn::Standardize by_channel(images);
  EXPECT_TRUE(near(by_channel.mean(), tensor({2.5, 4.5})));
  EXPECT_TRUE(near(by_channel(images).select(1, 1).flatten(), tensor({-2.5, -1.5, 1.5, 2.5}) / std::sqrt(4.25)));
  EXPECT_TRUE(near(nn::Standardize(images, {.axis = -1}).mean(), tensor({3.0, 4.0})));
}

}  // namespace
}  // namespace reel::test
