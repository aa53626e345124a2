#include <reel/io/internal/csv_cell.h>

#include <algorithm>
#include <charconv>
#include <initializer_list>

namespace reel::io {
namespace {

using Spellings = std::initializer_list<std::string_view>;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
char lower(char letter) { return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + ('a' - 'A')) : letter; }
bool is_letter(char letter) { return lower(letter) >= 'a' && lower(letter) <= 'z'; }

// Removes and returns the first of the spellings that the text starts with.
std::string_view take_prefix(std::string_view& text, Spellings spellings) {
  for (const std::string_view spelling : spellings) {
    if (!text.starts_with(spelling)) continue;
    text.remove_prefix(spelling.size());
    return spelling;
  }
  return {};
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, std::ranges::find_if_not(text, is_digit) - text.begin());
  text.remove_prefix(digits.size());
  return digits;
}

bool read_real(std::string_view text, double& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (end != text.data() + text.size()) return false;
  if (error != std::errc::result_out_of_range) return error == std::errc();
  // Too small is zero. Too large is more likely a hexadecimal name such as 12e4567.
  value = 0;
  return text.find('-', 1) != std::string_view::npos;
}

// Turns the full-width signs and digits of East Asian keyboards, U+FF0B to U+FF19, into ASCII.
std::string narrowed(std::string_view text) {
  std::string narrow;
  while (!text.empty()) {
    const bool is_wide = text.size() >= 3 && text.substr(0, 3) >= "\uFF0B" && text.substr(0, 3) <= "\uFF19";
    narrow += is_wide ? static_cast<char>('+' + (text[2] - '\x8B')) : text[0];
    text.remove_prefix(is_wide ? 3 : 1);
  }
  return narrow;
}

// Text that already looks guarded gets one apostrophe more, so that the reader can always take one off.
std::string_view without_apostrophes(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of('\''), text.size()));
}

bool starts_formula(std::string_view text) {
  text = without_apostrophes(text);
  while (!take_prefix(text, {" ", "\"", "\u00A0"}).empty()) {
  }
  // East Asian spreadsheets also take the full-width signs.
  return !take_prefix(text, {"=", "+", "-", "@", "\uFF1D", "\uFF0B", "\uFF0D", "\uFF20"}).empty();
}

// Such as 3-4, 1/2, 10:30 and SEPT2.
bool is_like_date(std::string_view text) {
  const auto is_figures = [](std::string_view rest) {
    return std::ranges::any_of(rest, is_digit) && rest.find_first_not_of("0123456789/-:., ") == std::string_view::npos;
  };
  const std::size_t start = std::ranges::find_if(text, is_letter) - text.begin();
  const std::string_view word =
      text.substr(start, std::find_if_not(text.begin() + start, text.end(), is_letter) - text.begin() - start);
  const Spellings months = {"january", "february", "march",     "april",   "may",      "june",
                            "july",    "august",   "september", "october", "november", "december"};
  const auto is_month = [&](std::string_view month) {
    return word.size() >= 3 && equal_ignoring_case(word, month.substr(0, word.size()));
  };
  return (word.empty() || std::ranges::any_of(months, is_month)) &&
         is_figures(std::string(text).erase(start, word.size()));
}

bool needs_guard(std::string_view text) {
  const std::string_view bare = without_apostrophes(text);
  if (bare.starts_with('\t') || bare.starts_with('\r') || bare.starts_with('\n') || starts_formula(bare)) return true;
  if (starts_declaration(bare)) return true;
  const std::string_view value = trimmed(bare);
  return starts_formula(value) || is_number(value) || read_bool(value).has_value() || read_formatted(value) ||
         is_like_date(value);
}

// A spreadsheet that expects another delimiter ignores the quotes, and starts a new cell after these.
bool may_split_at(char letter) { return std::string_view(",;\t\r\n").find(letter) != std::string_view::npos; }

}  // namespace

bool equal_ignoring_case(std::string_view a, std::string_view b) { return std::ranges::equal(a, b, {}, lower, lower); }

bool starts_declaration(std::string_view text) { return equal_ignoring_case(text.substr(0, 4), "sep="); }

bool read_plain(std::string_view text, char mark, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number.whole);
  number.is_whole = end == text.data() + text.size() && error == std::errc();
  number.real = static_cast<double>(number.whole);
  if (number.is_whole || mark == 0) return number.is_whole;
  if (mark == '.') return read_real(text, number.real);
  if (text.find('.') != std::string_view::npos) return false;
  std::string with_point(text);
  std::ranges::replace(with_point, mark, '.');
  return read_real(with_point, number.real);
}

std::optional<Number> read_number(std::string_view text, char mark) {
  text = trimmed(text);
  Number number;
  if (read_plain(text, mark, number)) return number;
  if (text.empty() || is_letter(text[0])) return std::nullopt;

  if (text.starts_with('\xEF')) {
    const std::string narrow = narrowed(text);
    return narrow.starts_with('\xEF') ? std::nullopt : read_number(narrow, mark);
  }

  const std::string_view sign = take_prefix(text, {"+", "-", "\u2212", "\u2013"});
  std::string plain = sign.empty() || sign == "+" ? "" : "-";
  const std::string_view lead = take_digits(text);
  plain += lead;
  // Groups have three digits. In India, all but the last have two.
  const std::string_view separator =
      take_prefix(text, {mark == '.' ? "," : ".", " ", "\u00A0", "\u202F", "\u2009", "'", "\u2019"});
  if (!separator.empty() && (lead.empty() || lead.size() > 3 || lead[0] == '0')) return std::nullopt;
  for (bool more = !separator.empty(); more;) {
    const std::string_view group = take_digits(text);
    more = !take_prefix(text, {separator}).empty();
    if (group.size() != 3 && !(group.size() == 2 && more && separator == ",")) return std::nullopt;
    plain += group;
  }
  if (text.starts_with('-')) return std::nullopt;
  plain += text;
  return read_plain(plain, mark, number) ? std::optional(number) : std::nullopt;
}

bool is_number(std::string_view text) { return read_number(text, '.') || read_number(text, ','); }

std::optional<Formatted> read_formatted(std::string_view text) {
  const Spellings signs = {"$", "\u20AC", "\u00A3", "\u00A5", "\u20B9", "%", "(", ")", "-", "\u2212", " ", "\u00A0"};
  Formatted result;
  std::string negation;
  const auto take_signs = [&](std::string_view& rest) {
    for (std::string_view sign; !(sign = take_prefix(rest, signs)).empty();) {
      (sign == "(" || sign == ")" || sign == "-" || sign == "\u2212" ? negation : result.unit) += trimmed(sign);
    }
  };
  take_signs(text);
  const std::string_view digits = text.substr(0, text.find_last_of("0123456789") + 1);  // empty if there are none
  std::string_view after = text.substr(digits.size());
  const bool spaced = after.starts_with(' ');
  take_signs(after);
  if (!after.empty() && (!spaced || after.size() > 3)) return std::nullopt;
  if (!negation.empty() && negation != "()" && negation != "-" && negation != "\u2212") return std::nullopt;
  result.unit += after;
  result.number.append(negation.empty() ? "" : "-").append(digits).append(result.unit == "%" ? "e-2" : "");
  return !digits.empty() && is_number(result.number) ? std::optional(result) : std::nullopt;
}

std::optional<bool> read_bool(std::string_view text) {
  if (equal_ignoring_case(text, "true")) return true;
  return equal_ignoring_case(text, "false") ? std::optional(false) : std::nullopt;
}

bool is_missing_anywhere(std::string_view text) {
  static constexpr std::string_view kSpellings[] = {
      "",     "NA",   "N/A",  "n/a",  "#N/A", "#NA",      "<NA>",   "NaN",     "nan",     "-NaN",
      "-nan", "NULL", "null", "None", "\\N",  "#N/A N/A", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"};
  return std::ranges::find(kSpellings, text) != std::end(kSpellings);
}

bool is_missing_among_numbers(std::string_view text) {
  static constexpr std::string_view kSpellings[] = {"?",      "-",    "--",  ".",       "..",   "\u2013",
                                                    "\u2014", "na",   "n/a", "n.a.",    "n.a",  "nan",
                                                    "null",   "none", "nil", "missing", "#n/a", "#nv"};
  text = trimmed(text);
  return is_missing_anywhere(text) || std::ranges::any_of(kSpellings, [&](std::string_view spelling) {
           return equal_ignoring_case(text, spelling);
         });
}

std::string csv_cell(std::string_view text, bool guard) {
  const bool guarded = guard ? needs_guard(text) : starts_declaration(text);
  const auto is_safe = [](char letter) { return is_letter(letter) || is_digit(letter) || letter == '_'; };
  // Excel takes a file that starts with ID for another format.
  const bool bare = !guarded && std::ranges::all_of(text, is_safe) && !is_missing_anywhere(text) && !is_number(text) &&
                    !text.starts_with("ID");
  if (bare || text.empty()) return std::string(text);
  std::string cell = guarded ? "\"'" : "\"";
  for (std::size_t i = 0; i < text.size(); ++i) {
    cell.append(text[i] == '"' ? 2 : 1, text[i]);
    if (guard && may_split_at(text[i]) && starts_formula(text.substr(i + 1))) cell += '\'';
  }
  return cell + '"';
}

std::string from_quoted(std::string_view inside) {
  std::string text;
  text.reserve(inside.size());
  for (std::size_t i = 0; i < inside.size(); i += inside[i] == '"' ? 2 : 1) {
    const bool is_guard = inside[i] == '\'' && i > 0 && may_split_at(inside[i - 1]) && starts_formula(inside.substr(i));
    if (!is_guard) text += inside[i];
  }
  if (text.starts_with('\'') && needs_guard(text)) text.erase(0, 1);
  return text;
}

}  // namespace reel::io
