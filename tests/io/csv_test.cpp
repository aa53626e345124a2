#include <reel/core/ops/creation.h>
#include <reel/core/threads.h>
#include <reel/io/csv.h>

#include <cmath>
#include <limits>
#include <random>

#include "tests/io/bytes.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

using Names = std::vector<std::string>;
using namespace std::string_literals;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Tensor doubles(const NestedList& values) { return tensor(values, {.dtype = float64}); }

std::string wide(const std::string& ascii, bool big_endian, std::size_t width = 2) {
  std::string bytes;
  for (const char letter : ascii) {
    bytes += big_endian ? std::string(width - 1, '\0') + letter : letter + std::string(width - 1, '\0');
  }
  return bytes;
}

class Csv : public testing::Test {
 protected:
  io::Table load(const std::string& text, const io::CsvOptions& options = {}) {
    write_file(path, text);
    testing::internal::CaptureStderr();
    const std::shared_ptr<void> restore(nullptr, [&](void*) { warnings = testing::internal::GetCapturedStderr(); });
    return io::load_csv(path, options);
  }

  Tensor numbers(const std::string& text, const io::CsvOptions& options = {}) {
    const io::Table table = load(text, options);
    return table.to_tensor(table.numeric_columns(), float64);
  }

  testing::AssertionResult reads(const std::string& text, const Tensor& want, const io::CsvOptions& options = {}) try {
    return near(numbers(text, options), want, 0, 0) << "\nin\n" << text;
  } catch (const Error& error) {
    return testing::AssertionFailure() << error.what() << "\nin\n" << text;
  }

  testing::AssertionResult refuses(const std::string& text, Names words, const io::CsvOptions& options = {}) {
    words.push_back(path);
    return throws<IOError>([&] { numbers(text, options); }, words) << "\nin\n" << text;
  }

  std::string saved(const io::Table& table, const io::SaveCsvOptions& options = {}) const {
    io::save_csv(path, table, options);
    return read_file(path);
  }

  TemporaryFolder folder;
  std::string path = folder / "table.csv";
  std::string warnings;
};

TEST_F(Csv, EveryWayToSaveATableGivesTheSameOne) {
  const std::string clean = "name,x,y\nann,1.5,-2\nbob,1234.25,\ncy,0.5,4000\n";
  const Names quiet = {
      clean,
      "name,x,y\r\nann,1.5,-2\r\nbob,1234.25,\r\ncy,0.5,4000",
      "name,x,y\rann,1.5,-2\rbob,1234.25,\rcy,0.5,4000\r\x1A",
      "name,x,y\r\r\nann,1.5,-2\r\r\nbob,1234.25,\r\r\ncy,0.5,4000\r\r\n",
      "name;x;y\nann;1.5;-2\nbob;1234.25;NA\ncy;.5;4e3\n",
      "name;x;y\nann;1,5;-2\nbob;1234,25;#N/A\ncy;0,5;4000\n",
      "name;x;y\nann;1,5;-2\nbob;1.234,25;-\ncy;0,5;4.000\n",
      "name;x;y\nann;+1,5;\u22122\nbob;1\u00A0234,25;n/a\ncy;5,0E-01;4\u202F000\n",
      "name,x,y\nann,1.5,-2\nbob,\"1,234.25\",?\ncy,0.5,\"4,000\"\n",
      "name,x,y\nann,\"1,5\",-2\nbob,\"1234,25\",null\ncy,\"0,5\",4000\n",
      "name\tx\ty\nann\t1.5\t-2\nbob\t1'234.25\t\ncy\t0.5\t4000\n",
      "name\tx\ty\nann\t1,5\t-2\nbob\t1234,25\tNaN\ncy\t0,5\t4000\n",
      "name,x,y\nann,\uFF11\uFF0E\uFF15,\uFF0D\uFF12\nbob,1234.25,\ncy,0.5,4000\n",
      "name|x|y\nann|1.5|-2\nbob|1234.25|None\ncy|0.5|4000\n",
      "name x y\nann 1.5 -2\nbob 1234.25 \ncy 0.5 4000\n",
      "name x y\nann 1,5 -2\nbob 1234,25 NA\ncy 0,5 4000\n",
      " name        x     y\n  ann      1.5    -2 \n  bob  1234.25   nan\n \"cy\"      0.5  4000\n",
      "# made by a script\n# name x y\nann 1.5 -2\nbob 1234.25 nan\ncy 0.5 4000\n",
      "name , x , y \n ann, 1.5 ,\t-2\n\"bob\" , 1234.25, \ncy\u00A0, \"0.5\",4000\n",
      R"("name","x","y"
"ann","1.5","-2"
"bob","1234.25","NA"
"cy","0.5","4000")",
      "\n\nname,x,y\n\nann,1.5,-2\n  \nbob,1234.25,\ncy,0.5,4000\n,,\n\n",
      "name,x,y,,\nann,1.5,-2,,\nbob,1234.25,,,\ncy,0.5,4000\n",
      "name,x,y\nann,1.5,-2,\nbob,1234.25,,\ncy,0.5,4000,\n",
      ",name,x,y\n,ann,1.5,-2\n,bob,1234.25,\n,cy,0.5,4000\n",
      "sep=;\nname;x;y\nann;1,5;-2\nbob;1234,25;\ncy;0,5;4000\n",
      "\"sep=:\"\r\nname:x:y\nann:1.5:-2\nbob:1234.25:\ncy:0.5:4000\n",
      "# Exported: today\n# by \"me, myself\n" + clean,
      "\xEF\xBB\xBF" + clean,
      "\xFF\xFE" + wide(clean, false),
      "\xFE\xFF" + wide(clean, true),
      wide(clean, false),
      wide(clean, true),
      "\xFF\xFE\0\0"s + wide(clean, false, 4),
  };
  // What is left out here could matter, so the reader says so.
  const Names warned = {
      "Sales in March\n" + clean,
      "Sales, March\n\n" + clean,
      "Sales,,\n,,\nSource,Lab,\n" + clean,
      "Rows,3\nRate,10\nBy,me\n" + clean,
      "Who,Values,\n" + clean,
      "Sales, by region, in March\n\n" + clean,
      "Sales, by region, in March, 2024\n" + clean,
      "Umsatz, netto\nname;x;y\nann;1,5;-2\nbob;1234,25;\ncy;0,5;4000\n",
      "Sales in March\nname\tx\ty\nann\t1.5\t-2\nbob\t1234.25\t\ncy\t0.5\t4000\n",
      "Sales of this March\nname x y\nann 1.5 -2\nbob 1234.25 NA\ncy 0.5 4000\n",
      "name,x,y\n,-,-\nann,1.5,-2\nbob,1234.25,\ncy,0.5,4000\n",
      "name,x,y\n,mm,-\nann,1.5,-2\nbob,1234.25,\ncy,0.5,4000\n",
      "name;x;y\n[text];[m/s];[\u00B0C]\nann;1,5;-2\nbob;1234,25;\ncy;0,5;4000\n",
      "name  x        y\n----  -------  ----\nann   1.5      -2\nbob   1234.25  NA\ncy    0.5      4000\n",
      "name,x,y\nann,1.5,-2\n,,\nbob,1234.25,\n\"\",\"\",\"\"\ncy,0.5,4000\n",
      "```csv\n" + clean + "```\n",
      "name,x,y\nann,1.5,-2\n# a remark\nbob,1234.25,\n# another,,\ncy,0.5,4000\n",
  };
  for (const Names* group : {&quiet, &warned}) {
    for (const std::string& text : *group) {
      EXPECT_TRUE(reads(text, doubles({{1.5, -2}, {1234.25, kNan}, {0.5, 4000}})));
      EXPECT_EQ(warnings.find("line") != std::string::npos, group == &warned) << text << warnings;
      if (HasFailure()) continue;
      EXPECT_EQ(load(text).columns(), (Names{"name", "x", "y"})) << text;
      EXPECT_EQ(load(text).text("name"), (Names{"ann", "bob", "cy"})) << text;
    }
  }
}

TEST_F(Csv, KeepsTheFirstRowOfAFileWithNoHeader) {
  for (const char* text : {"1.5,2\n3,4.5\n", "1,5;2\n3;4,5\n", "1.5 2\n3 4.5\n", "1,5 2\n3 4,5\n", "1.5, 2\n3, 4.5\n",
                           "1.5,2,a\n3,4.5,b\n", "a,1.5,2\nb,3,4.5\n", "Title\n1.5,2\n3,4.5\n", "1.5,2,\n3,4.5,\n",
                           "1.5,2,a;b\n3,4.5,c;d\n", "x;y;1,5;2\nx;z;3;4,5\n", "# x,y\n1.5,2\n3,4.5\n",
                           "Title\n1,5 2 a\n3 4,5 b\n", "Report, 2024\n\nx y\n1,5 2,0\n3,0 4,5\n"}) {
    EXPECT_TRUE(reads(text, doubles({{1.5, 2}, {3, 4.5}})));
  }
  EXPECT_EQ(load("1,2\n3,4\n").columns(), (Names{"0", "1"}));
  EXPECT_TRUE(reads("0,1,2\n3,4,5\n", doubles({{0, 1, 2}, {3, 4, 5}})));
  EXPECT_TRUE(reads("7\n", doubles({{7}})));
  EXPECT_TRUE(reads("5,,\n1,2,3\n", doubles({{5, kNan, kNan}, {1, 2, 3}})));
  EXPECT_TRUE(reads("a,?\nb,2\nc,3\n", doubles({{kNan}, {2}, {3}})));
  EXPECT_TRUE(reads("a,b,,,\na,b,1,2,3\n", doubles({{kNan, kNan, kNan}, {1, 2, 3}})));
  EXPECT_EQ(load("p,x\ne,x\np,b\n").rows(), 3);
  EXPECT_EQ(load("1,2\n3,4\n", {.names = {"a", "b"}}).numbers("b").to_vector<int>(), (std::vector{2, 4}));
}

TEST_F(Csv, TellsNamesThatAreNumbersFromData) {
  const std::vector<std::pair<std::string, Names>> cases = {{"land,2020,2021\nfr,5,6\n", {"land", "2020", "2021"}},
                                                            {"id,400,450\n1,0.5,0.25\n", {"id", "400", "450"}},
                                                            {",0,1,2\n0,5,6,7\n", {"0", "0.1", "1", "2"}},
                                                            {"\"0\",\"1\"\n5,6\n", {"0", "1"}},
                                                            {"#,Name,HP\n1,Ivy,45\n", {"#", "Name", "HP"}},
                                                            {"a,a,a.1,a\n1,2,3,4\n", {"a", "a.2", "a.1", "a.3"}},
                                                            {",0\n0,1.5\n", {"0", "0.1"}},
                                                            {",0,1\n0,1.5,2.5\n", {"0", "0.1", "1"}},
                                                            {"land,2022,2021\nfr,5,6\n", {"land", "2022", "2021"}},
                                                            {"\"a\" \"b\"\n\"1\" 5.5 \"x\"\n", {"0", "a", "b"}},
                                                            {"a\tb\ngene\t5\t6\n", {"0", "a", "b"}},
                                                            {"\"a\"\n\"1\" 5.5\n", {"0", "a"}},
                                                            {"#id,city\nx,Rome\n", {"#id", "city"}}};
  for (const auto& [text, names] : cases) {
    EXPECT_EQ(load(text).columns(), names) << text;
    EXPECT_EQ(load(text).rows(), 1) << text;
  }
}

TEST_F(Csv, WarnsWhereItFollowsCustom) {
  const std::vector<std::pair<std::string, Names>> cases = {
      {"score\n1\n\n4\n", {"empty rows", "line 3"}},
      {"a\tb\n1.234\t2\n", {"'1.234'", "decimal"}},
      {"n,size,k\nb,\",2\nc,6 in,3\nd,\",4\n", {"ditto", "line 2"}}};
  for (const auto& [text, words] : cases) {
    load(text);
    EXPECT_TRUE(mentions(warnings, words)) << text;
  }
}

TEST_F(Csv, ReadsSingleColumns) {
  EXPECT_TRUE(reads("Total price\n1.5\n\"\"\nNA\n2\n", doubles({{1.5}, {kNan}, {kNan}, {2}})));
  EXPECT_TRUE(reads("price\n1,5\n2\n3,25\n", doubles({{1.5}, {2}, {3.25}})));
  for (const char* text : {"My report\n\nprice\n1.5\n3.25\n", "Report, 2024\n\n\"price, net\"\n1,5\n3,25\n"}) {
    EXPECT_TRUE(reads(text, doubles({{1.5}, {3.25}})));
  }
  EXPECT_TRUE(reads("a,b\n1,\"x\ny\"\n3,4\n", doubles({{1}, {3}})));
  EXPECT_TRUE(reads("a,b\n1,\"x\n\ny\"\n3,4\n", doubles({{1}, {3}})));
  EXPECT_TRUE(refuses("a,b\nfoo\n3,4\n", {"line 2", "1 cell"}));
  EXPECT_TRUE(reads("Title\n\n1,5\n3,25\n", doubles({{1, 5}, {3, 25}})));
  EXPECT_TRUE(reads("price\n1,5\n3,25\n", doubles({{1.5}, {3.25}})));
  EXPECT_TRUE(mentions(warnings, {"one column", "delimiter"}));
  EXPECT_EQ(load("Full name\nAnn Lee\nBob Ray\n").text("Full name"), (Names{"Ann Lee", "Bob Ray"}));
  EXPECT_EQ(load("address\n12 Main\n13 High\n").text("address"), (Names{"12 Main", "13 High"}));
}

TEST_F(Csv, WordsUnderTheHeaderAreUnitsOnlyIfTheyCannotBeASample) {
  EXPECT_EQ(load("a,b\nlost,lost\n1,2\n").rows(), 1);
  EXPECT_TRUE(mentions(warnings, {"line 2", "'lost,lost'", "units", "left out"}));
  EXPECT_TRUE(reads("a,b\nlost,lost\n1,2\n", doubles({{kNan, kNan}, {1, 2}}), {.missing = {"lost"}}));
  EXPECT_EQ(load("a,b\nA7,\n1,2\n", {.text_columns = {"a"}}).rows(), 2);
  EXPECT_EQ(load("a,b\nlost,\n1,2\nlost,3\n4,5\n").rows(), 4);
  EXPECT_EQ(load("k,a\nann,lost\nbob,1\ncy,2\n").rows(), 3);
  EXPECT_TRUE(mentions(warnings, {"line 2", "may be units", "skip_lines"}));
}

TEST_F(Csv, AnAmbiguityNamesItsPlaceAndTheOptionThatSettlesIt) {
  struct Case {
    std::string text;
    Names words;
    io::CsvOptions options;
    Tensor want;
  };
  const Tensor pairs = doubles({{1, 2}, {3, 4}, {5, 6}});
  const std::vector<Case> cases = {
      {"a;b\n1,234;2\n", {"line 2", "'a'", "'1,234'", "decimal"}, {.decimal = ','}, doubles({{1.234, 2}})},
      {"a;b\n2;1.234\n", {"line 2", "'b'", "decimal"}, {.decimal = ','}, doubles({{2, 1234}})},
      {"a,b\n\"1,234\",2\n", {"line 2", "'a'", "decimal"}, {.decimal = '.'}, doubles({{1234, 2}})},
      {"a;b\n1.5;2\n2,5;3\n", {"line 3", "'a'", "text_columns"}, {.text_columns = {"a"}}, doubles({{2}, {3}})},
      {"a,b\n\"1,2\",0.5\n", {"line 2", "'a'", "text_columns"}, {.text_columns = {"A"}}, doubles({{0.5}})},
      {"a\n1\n2\noops\n3\n",
       {"line 4", "'a'", "'oops'", "missing"},
       {.missing = {"oops"}},
       doubles({{1}, {2}, {kNan}, {3}})},
      {"a,b\n1,2\n(3),4\n",
       {"line 3", "'(3)'", "formatted_numbers"},
       {.formatted_numbers = true},
       doubles({{1, 2}, {-3, 4}})},
      {"k,a,b\nunit,mm,kg\nx,1,2\ny,3,4\nz,5,6\n", {"line 2", "'mm'", "skip_lines"}, {.skip_lines = {2}}, pairs},
      {"a,b\n1,2\n3,4\na,b\n5,6\n", {"line 4", "skip_lines"}, {.skip_lines = {4}}, pairs},
      {"k,a,b\nx,1,2\ny,3,4\nz,5,6\nTotal,9,12\n", {"line 5", "'a'", "footer_rows"}, {.footer_rows = 1}, pairs},
      {"k,a\nx,1\ny,3\nTotal,4\n", {"line 4", "footer_rows"}, {.footer_rows = 0}, doubles({{1}, {3}, {4}})},
      {"a,b\n1,2\n3,4\n5,6\nSource: lab\n", {"line 5", "column 2", "footer_rows"}, {.footer_rows = 1}, pairs},
      {"a,b\n1,2\n3",
       {"line 3", "column 2", "cut off", "pad_short_rows"},
       {.pad_short_rows = true},
       doubles({{1, 2}, {3, kNan}})},
      {"a,b,c\n1,2\n3,4\n",
       {"line 2", "pad_short_rows"},
       {.pad_short_rows = true},
       doubles({{1, 2, kNan}, {3, 4, kNan}})},
      {"a,b\n1,2,3\n4,5,6\n", {"line 2", "column 3", "first_line"}, {.first_line = 2}, doubles({{1, 2, 3}, {4, 5, 6}})},
      {"0,1\n1.5,2.5\n", {"line 1", "header"}, {.header = true}, doubles({{1.5, 2.5}})},
      {"0,1,2\n10,20,30\n", {"line 1", "header"}, {.header = true}, doubles({{10, 20, 30}})},
      {"id,400,410,420\nA,1,2,3\n", {"line 1", "header"}, {.header = true}, doubles({{1, 2, 3}})},
      {"age\nunknown\n31\n",
       {"line 1", "line 2", "first_line"},
       {.first_line = 1, .missing = {"unknown"}},
       doubles({{kNan}, {31}})},
      {"name,age\n\nBo,old\nCy,4\nDi,5\n", {"line 3", "first_line"}, {.first_line = 3}, doubles({{4}, {5}})},
      {"# of rooms,city\nthree,Paris\n2,Rome\n",
       {"line 2", "first_line"},
       {.first_line = 1, .missing = {"three"}},
       doubles({{kNan}, {2}})},
      {",city,age\nP,A,old\nQ,B,1\nR,C,2\nS,D,3\n",
       {"line 2", "'age'"},
       {.missing = {"old"}},
       doubles({{kNan}, {1}, {2}, {3}})},
      {"name,age\nAl,1\n\nBo,old\nCy,2\nDi,3\n",
       {"line 4", "'age'"},
       {.missing = {"old"}},
       doubles({{1}, {kNan}, {2}, {3}})},
      {"Ort\tLeute\nA\t1.234\nB\t12.500\nC\t999\n",
       {"line 2", "decimal"},
       {.usual_decimal = ','},
       doubles({{1234}, {12500}, {999}})},
      {"0,1,2\n0.5,1.5,2.5\n", {"line 1", "header"}, {.header = true}, doubles({{0.5, 1.5, 2.5}})},
      {"a,b;c\nd,e;f\n", {"line 2", "delimiter"}, {.delimiter = ';'}, empty({1, 0}, {.dtype = float64})},
      {"\x83\x81,b\n1,2\n", {"line 1", "encoding"}, {.encoding = "SHIFT_JIS"}, doubles({{1, 2}})},
  };
  for (const Case& each : cases) {
    EXPECT_TRUE(refuses(each.text, each.words));
    EXPECT_TRUE(reads(each.text, each.want, each.options));
  }
}

TEST_F(Csv, ADoubtfulColumnDoesNotBlockTheOthers) {
  const io::Table table = load("a,b\n1,5\n2,6\nx,7\n4,8\n");
  EXPECT_TRUE(identical(table.numbers("b"), tensor({5, 6, 7, 8})));
  EXPECT_EQ(table.text("a"), (Names{"1", "2", "x", "4"}));
  EXPECT_TRUE(throws<IOError>([&] { table.take(tensor({0})).to_tensor({"a"}); }, {"line 4", "'x'"}));

  for (const char* text : {"a,b\n1,5\nx,6\n", "a,b\n3,5\nA/5,6\nPC 1,7\n4,8\n5,9\n", "a,b\n$1,5\n$2,6\n"}) {
    const io::Table mixed = load(text);
    EXPECT_TRUE(mentions(warnings, {path, "column 'a'", "is text"}));
    EXPECT_EQ(mixed.numeric_columns(), Names{"b"});
    EXPECT_TRUE(throws<ValueError>([&] { mixed.to_tensor({"a"}); }, {"'a'", "line "}));
  }
}

TEST_F(Csv, ReadsFormattedNumbersOnRequest) {
  const std::string text = "a,b,c,d,e\n\"$1,234.50\",12.5%,3 kg,7-,1 kg\n($2.00),-50 %,,8,5 g\n";
  EXPECT_TRUE(reads(text, doubles({{1234.5, 0.125, 3, -7}, {-2, -0.5, kNan, 8}}), {.formatted_numbers = true}));
  EXPECT_TRUE(mentions(warnings, {"column 'e'", "unit"}));
  EXPECT_TRUE(reads("a;b\n1.234,50 \u20AC;1,5%\n", doubles({{1234.5, 0.015}}), {.formatted_numbers = true}));
}

TEST_F(Csv, WhatComesAfterTheFirstRowsStillCounts) {
  std::string text = "a;b;c\n";
  for (int row = 0; row < 2000; ++row) text += "1;2;3\n";
  const io::Table table = load(text + "0,5;1.234;x\n");
  EXPECT_EQ(table.numbers("a").to_vector<double>().back(), 0.5);
  EXPECT_TRUE(throws<IOError>([&] { table.numbers("b"); }, {"line 2002", "decimal"}));
  EXPECT_TRUE(throws<IOError>([&] { table.numbers("c"); }, {"line 2002", "'x'"}));
}

TEST_F(Csv, ThreadsShareALargeFileAndAgree) {
  constexpr int kRows = 60000;
  std::mt19937_64 random(2);
  std::string text = "n,late,real,note\n";
  std::vector<double> want;
  for (int row = 0; row < kRows; ++row) {
    // From 1 to 20 digits, with the point anywhere among them.
    std::string real = std::to_string(random() >> (random() % 64));
    real.insert(random() % (real.size() + 1), ".").insert(0, row % 2, '-');
    const char* late = row == kRows - 2 ? "0.5" : (row == kRows - 3 ? "" : "7");
    text.append(std::to_string(row))
        .append(",")
        .append(late)
        .append(",")
        .append(real)
        .append(",some words to fill the row");
    text += row % 999 == 0 ? "\r\n\n" : (row % 7 == 0 ? "\r" : "\n");
    want.insert(want.end(), {1.0 * row, *late == 0 ? kNan : std::stod(late), std::stod(real)});
  }
  const std::string after_last = "line " + std::to_string(kRows + 63) + ",";  // with the header and 61 empty lines
  const int usual = num_threads();
  for (const int threads : {1, 3}) {
    set_num_threads(threads);
    EXPECT_TRUE(near(numbers(text), tensor(want).reshape({kRows, 3}), 0, 0));
  }
  EXPECT_TRUE(throws<IOError>([&] { load(text + "1,2\n"); }, {after_last}));
  // What is unusual far into the file counts as much as at its start.
  EXPECT_TRUE(throws<IOError>([&] { load(text + "1,2,3,a\0b\n"s); }, {"NUL"}));
  EXPECT_EQ(load(text + "1,2,3,caf\xE9\n").text("note").back(), "caf\u00E9");
  const std::string lines(text.size(), '\n');
  EXPECT_EQ(load(text + "1,2,3,\"a" + lines + "b\"\n").text("note").back(), "a" + lines + "b");
  set_num_threads(usual);
}

TEST_F(Csv, LongNumbersAreRoundedCorrectly) {
  // Exactly halfway between two doubles, just to either side of that, and at the limits of 19 digits.
  for (const std::string number :
       {"9007199254740993.0", "9007199254740993.001", "9007199254740992.999", "9007199254740995.0",
        "4503599627370496.5", "4503599627370497.5", "999999999999999999.", "999999999999999999.9",
        "-0.9999999999999999999", "0.0000000000000000001", "000.0009007199254740993"}) {
    EXPECT_TRUE(reads("x,y\n" + number + ",1\n0.5,2\n", doubles({{std::stod(number), 1.0}, {0.5, 2.0}})));
  }
}

TEST_F(Csv, KeepsEachValueExact) {
  const io::Table table = load(
      "id,gaps,flag,maybe,real,hash,none\n9007199254740993,9007199254740993,TRUE,true,1e-400,12e4567,\n"
      "-9223372036854775808,,false,,-inf,1e5x,NA\n");
  EXPECT_EQ(table.numbers("id").to_vector<std::int64_t>(), (std::vector<std::int64_t>{9007199254740993, INT64_MIN}));
  EXPECT_EQ(table.text("gaps"), (Names{"9007199254740993", ""}));
  EXPECT_TRUE(mentions(warnings, {"'gaps'", "lose digits"}));
  EXPECT_TRUE(identical(table.numbers("flag"), tensor({true, false})));
  EXPECT_TRUE(
      near(table.to_tensor({"maybe", "real", "none"}, float64), doubles({{1, 0, kNan}, {kNan, -INFINITY, kNan}})));
  EXPECT_EQ(table.text_columns(), (Names{"gaps", "hash"}));
  EXPECT_TRUE(reads("a,b\n-999,\"12,34,567.5\"\n", doubles({{kNan, 1234567.5}}), {.missing = {"-999"}}));
}

TEST_F(Csv, KeepsTextAsItIs) {
  const std::string text =
      "n,t\n1,\"a \"\"b\"\",\r\nc\"\n2,5\" nail\n3,\"Big\" Joe\n4,NA\n5,\"NA\"\n6,\" x \"\n7,?\n#8,'90\n";
  EXPECT_EQ(load(text).text("t"), (Names{"a \"b\",\r\nc", "5\" nail", "\"Big\" Joe", "", "NA", " x ", "?", "'90"}));
  EXPECT_EQ(load(text, {.usual_missing = false}).text("t")[3], "NA");
  EXPECT_TRUE(refuses(text, {"line 10", "'#8'"}));
  EXPECT_EQ(load("zip\n08123\n", {.text_columns = {"zip"}}).text("zip"), Names{"08123"});
  EXPECT_EQ(load("n,t\n1,Zo\xEB \x80\n").text("t"), Names{"Zo\u00EB \u20AC"});
  EXPECT_TRUE(mentions(warnings, {"Windows-1252"}));
  EXPECT_EQ(load("\xFF\xFEt\0\n\0\x3D\xD8\x00\xDE"s).text("t"), Names{"\U0001F600"});
  EXPECT_EQ(load("a,b\n").columns(), (Names{"a", "b"}));
  EXPECT_EQ(numbers("a,b\n").shape(), (Shape{0, 2}));
}

TEST_F(Csv, RefusesDamageAndOtherFormats) {
  EXPECT_TRUE(refuses("", {"empty"}));
  EXPECT_TRUE(refuses("\n \n", {"empty"}));
  EXPECT_TRUE(refuses("a,b\n1,2\n3,\"x\n4,y\n", {"line 3", "column 2", "quote"}));
  EXPECT_TRUE(refuses("a,b\n1,\"x\n2,\"y z\"\n", {"line 2", "quote"}));
  EXPECT_TRUE(refuses("a,b\n1,2\n3,4,5\n6,7\n", {"line 3", "3 cells"}));
  EXPECT_TRUE(refuses("a,b\n1,2\n3,4\0\0"s, {"line 3", "NUL"}));
  EXPECT_TRUE(refuses("a,\u00E9\n1,\xC3", {"line 2", "UTF-8"}));
  for (const char* beyond_unicode : {"\xF4\x90\x80\x80", "\xF5\x8C\x96\x96", "\xF8\x88\x80\x80\x80"})
    EXPECT_TRUE(refuses("a,\u00E9\n1,"s + beyond_unicode + "\n2,x\n", {"line 2", "UTF-8"}));
  EXPECT_TRUE(refuses("a\0\0\0\n\0\0\0\1\1\x11\0"s, {"line 2", "UCS-4LE"}, {.encoding = "UCS-4LE"}));
  EXPECT_TRUE(refuses("\xFF\xFE" + wide("a\n1\n", false) + "2", {"line 3", "UTF-16LE"}));
  EXPECT_TRUE(refuses("PK\3\4", {"workbook"}));
  EXPECT_TRUE(refuses(gzipped("a\n1\n"), {"gzip"}));
  EXPECT_TRUE(refuses("a" + std::string(1'000'001, ','), {"limit", "columns"}));
  std::string sparse = "a,b" + std::string(3000, ',') + "\n";
  for (int row = 0; row < 3000; ++row) sparse += "1,2\n";
  EXPECT_TRUE(refuses(sparse, {"limit"}));
  EXPECT_TRUE(refuses("a,b\n1,2\n", {"'c'"}, {.text_columns = {"c"}}));
  EXPECT_TRUE(refuses("a,b\n1,2\n", {"names"}, {.names = {"c"}}));
  for (const io::CsvOptions& bad :
       std::vector<io::CsvOptions>{{.encoding = "runes"}, {.delimiter = '"'}, {.decimal = 'x'}, {.skip_lines = {0}}}) {
    EXPECT_TRUE(throws<ValueError>([&] { load("a\n1\n", bad); }));
  }
}

TEST_F(Csv, WritesPlainFiles) {
  io::Table table;
  table.set("name", {"ann", "b, \"c\"", ""});
  table.set("x", tensor({0.1, 3.0, kNan}));
  EXPECT_EQ(saved(table), "name,x\nann,0.1\n\"b, \"\"c\"\"\",3.0\nNA,\n");
  EXPECT_EQ(saved(table.select({"x"}), {.decimal = ',', .header = false}), "0,1\n3,0\nNA\n");
  path = folder / "table.TSV";
  EXPECT_EQ(saved(table.take(tensor({0}))), "name\tx\nann\t0.1\n");

  table.set("name", {"\xFF", "", ""});
  EXPECT_TRUE(throws<ValueError>([&] { saved(table); }, {"'name'", "UTF-8"}));
  EXPECT_EQ(read_file(path), "name\tx\nann\t0.1\n");
}

TEST_F(Csv, WrittenTextStaysTextInASpreadsheet) {
  io::Table table;
  table.set("=name", {"=1+1", "+x", "-x", "@SUM(A1)", " =x", "\t=x", "007", "true", "\u00E9"});
  EXPECT_EQ(saved(table),
            "\xEF\xBB\xBF\"'=name\"\n\"'=1+1\"\n\"'+x\"\n\"'-x\"\n\"'@SUM(A1)\"\n\"' =x\"\n\"'\t'=x\"\n"
            "\"'007\"\n\"'true\"\n\"\u00E9\"\n");
  for (const char* text : {"12%", "(5)", "1/2", "3-4", "10:30", "SEPT2", "5 Jan"}) {
    io::Table one;
    one.set("t", Names{text, "x;=1+1", "mayor2"});
    EXPECT_EQ(saved(one), "t\n\"'"s + text + "\"\n\"x;'=1+1\"\nmayor2\n");
  }
  EXPECT_TRUE(saved(table, {.for_spreadsheets = false}).starts_with("\"=name\"\n\"=1+1\"\n"));
}

TEST_F(Csv, ANameLikeExcelsDelimiterLineReadsBack) {
  for (const bool for_spreadsheets : {true, false}) {
    for (const char* name : {"sep=;", "SEP=~", "sep=\\t"}) {
      const io::Table back = load(saved(io::Table({name}, tensor({{1}, {2}})), {.for_spreadsheets = for_spreadsheets}));
      EXPECT_EQ(back.columns(), Names{name});
      EXPECT_EQ(back.rows(), 2);
    }
  }
}

TEST_F(Csv, WhatIsWrittenReadsBack) {
  const Names texts = {"=1",  "'=1", "''", "'", "NA",    "",     " a ",   "a;b\tc|d", "x\r\ny", "\"",
                       "# c", "1,5", "7",  "?", "sep=;", "a;=1", "a,'-1", "12,-",     "x\n\"@", "\u00E9"};
  const std::vector<double> reals = {1.234, -0.0, 1e300, 5e-324, 0.1, kNan, INFINITY, 1234, 1.0 / 3};
  std::mt19937 random(1);
  for (int trial = 0; trial < 300 && !HasFailure(); ++trial) {
    io::Table table;
    const std::size_t rows = 2 + (random() % 4);
    for (std::size_t columns = 1 + (random() % 3); columns > 0; --columns) {
      const std::string name = Names{"a b", "#", "=", "1"}[random() % 4] + std::to_string(columns);
      Names text = {"word"};
      std::vector<double> real = {reals[0]};
      while (text.size() < rows) text.push_back(texts[random() % texts.size()]);
      while (real.size() < rows) real.push_back(reals[random() % reals.size()]);
      switch (random() % 3) {
        case 0: table.set(name, text); break;
        case 1: table.set(name, tensor(real)); break;
        default: table.set(name, tensor(std::vector<std::int64_t>(rows, INT64_MAX)));
      }
    }
    const io::SaveCsvOptions options{.delimiter = ",;\t ;"[trial % 5], .decimal = trial % 5 == 4 ? ',' : '.'};
    const std::string written = saved(table, options);
    SCOPED_TRACE(written);
    io::Table back;
    ASSERT_NO_THROW(back = load(written));
    ASSERT_EQ(back.columns(), table.columns());
    for (const std::string& name : table.columns()) {
      EXPECT_EQ(back.is_numeric(name), table.is_numeric(name));
      EXPECT_EQ(back.text(name), table.text(name));
    }
  }
}

TEST_F(Csv, ReadsThePublicTables) {
  const char* data = std::getenv("REEL_TEST_DATA");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  if (data == nullptr || !std::filesystem::exists(data + "/csv"s)) GTEST_SKIP() << "REEL_TEST_DATA has no csv folder";
  const io::Table penguins = io::load_csv(data + "/csv/penguins.csv"s);
  EXPECT_EQ(penguins.text_columns(), (Names{"species", "island", "sex"}));
  EXPECT_EQ(penguins.rows(), 344);
  EXPECT_EQ(penguins.drop_missing().rows(), 333);
}

}  // namespace
}  // namespace reel::test
