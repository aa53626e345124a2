// An input is a byte that chooses the options, and then the file.
#include <reel/io/csv.h>

#include <algorithm>

#include "tests/fuzz/harness.h"

namespace reel::test::fuzz {
namespace {

using Names = std::vector<std::string>;

const std::vector<io::CsvOptions> kOptions = {
    {},
    {.decimal = ',', .header = true, .formatted_numbers = true},
    {.header = false, .pad_short_rows = true, .usual_missing = false},
    {.usual_decimal = ',', .first_line = 2, .skip_lines = {3, 5}, .footer_rows = 1},
    {.delimiter = ' ', .names = {"a", "b"}, .text_columns = {"a"}, .missing = {"1"}},
    {.encoding = "SHIFT_JIS", .delimiter = ',', .decimal = ',', .footer_rows = 0},
};

// Only what a file cannot say of itself is given.
void expect_comes_back(const io::Table& table, char delimiter, char decimal) {
  io::save_csv(scratch("saved"), table, {.delimiter = delimiter, .decimal = decimal});
  const io::Table back = io::load_csv(scratch("saved"), {.delimiter = delimiter,
                                                         .decimal = decimal,
                                                         .header = true,
                                                         .first_line = 1,
                                                         .footer_rows = 0,
                                                         .text_columns = table.text_columns()});
  expect(back.columns() == table.columns() && back.rows() == table.rows(), "the names and rows come back");
  for (const std::string& name : table.columns())
    expect(back.text(name) == table.text(name), "the column '" + name + "' comes back");
}

bool run(const Bytes& input) {
  if (input.empty()) return false;
  const auto choice = static_cast<unsigned char>(input[0]);
  io::Table table;
  if (!succeeds([&] { table = io::load_csv(file_of(input.substr(1)), kOptions[choice % kOptions.size()]); }))
    return false;
  to_string(table);
  // Padding can make a million cells of a small file, and a column may be left undecided.
  if (table.rows() * std::ssize(table.columns()) > 2000 || !succeeds([&] { table.numeric_columns(); })) return true;
  succeeds([&] { contents_of(table.to_tensor(table.numeric_columns(), choice % 2 == 0 ? float32 : int32)); });
  expect_comes_back(table, choice < 0x80 ? ',' : ';', choice < 0x80 ? '.' : ',');
  return true;
}

std::vector<Bytes> seeds() {
  io::Table table({"x", "y"}, sample_tensor({3, 2}, float64, true));
  table.set("n", sample_tensor({3}, int64, true));
  table.set("ok", sample_tensor({3}, bool_));
  table.set("note", Names{"=1", "a,\"b\"\nc", "\u00E9"});
  std::vector<Bytes> all;
  for (const char delimiter : {',', ';', '\t', ' '}) {
    all.push_back('\0' +
                  saved_by([&](const std::string& path) { io::save_csv(path, table, {.delimiter = delimiter}); }));
  }
  const std::vector<std::pair<char, Bytes>> typed = {
      {0, "Report\n\n# made by hand\nid,2020,2021\r\n-,-,-\r\na,1,2\r\nb,3,\"1,000.5\"\r\n"},
      {0, "sep=;\na;b\nmm;kg\n1,5;1.000\n2;NA\n3;4\n"},
      {0, "# t v\n1  2.5\n2  3e4\n3  -.5\n"},
      {0, "\"a\"\t\"b\"\n\"1\"\t5\tx\n\"2\"\t6\ty\n"},
      {0, Bytes("\xFF\xFEx\0,\0y\0\n\0"
                "1\0,\0"
                "2\0",
                16)},
      {1, "price;share\n$1,5;12%\n(3);7 %\n"},
      {2, "1|2|3\n4|5\n6|7|caf\xE9\n"},
      {3, "title\na;b\nskip\n1.000;2\n\n3;4\nTotal;6\n"},
      {4, "1 2\n3 1\n"},
      {5, "a,b\n\"1,5\",\x83\x41\n"}};
  for (const auto& [choice, text] : typed) all.push_back(choice + text);
  return all;
}

}  // namespace

Target csv_target() {
  return {"csv",
          run,
          seeds,
          {"\"\"",
           "\r\n",
           "# ",
           "```",
           "sep=",
           "\uFEFF",
           "\u00A0",
           "\u202F",
           "\u2212",
           "\uFF11",
           "\u20AC",
           "NA",
           "nan",
           "inf",
           "true",
           "Total",
           "1e400",
           "1e-400",
           "1.234",
           "1,234",
           "9007199254740993",
           "9223372036854775808",
           "0.1234567890123456789",
           "'=",
           " kg",
           "(m)"}};
}

}  // namespace reel::test::fuzz
