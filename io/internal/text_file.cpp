#include <reel/io/internal/text_file.h>

#include <iconv.h>
#include <reel/core/internal/log.h>
#include <reel/io/internal/bulk.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <span>

namespace reel::io {
namespace {

using namespace std::string_view_literals;

// Gives `sink` the converted pieces, and returns how many bytes were valid.
template <class Sink>
std::size_t convert(std::string_view bytes, const char* from, const char* to, const Sink& sink) {
  iconv_t opened = iconv_open(to, from);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) fail<ValueError>("iconv knows no encoding ", excerpt(from));
  const std::unique_ptr<void, decltype(&iconv_close)> converter(opened, iconv_close);
  char* in = const_cast<char*>(bytes.data());
  std::size_t left = bytes.size();
  for (bool more = true; more;) {
    char piece[1 << 15];
    char* out = piece;
    std::size_t room = sizeof piece;
    const bool flushes = left == 0;  // some encodings hold a letter back until they have seen the next
    const bool failed = iconv(opened, flushes ? nullptr : &in, &left, &out, &room) == static_cast<std::size_t>(-1);
    more = !flushes && (!failed || errno == E2BIG);
    sink(std::string_view(piece, out));
  }
  return bytes.size() - left;
}

std::size_t ascii_length(std::string_view text) {
  std::size_t length = 0;
  for (std::uint64_t word = 0; length + sizeof word <= text.size(); length += sizeof word) {
    std::memcpy(&word, text.data() + length, sizeof word);
    if ((word & 0x8080808080808080) != 0) break;
  }
  while (length < text.size() && (text[length] & 0x80) == 0) ++length;
  return length;
}

std::size_t utf8_length(std::string_view text) {
  const std::size_t ascii = ascii_length(text);
  return ascii == text.size() ? ascii : ascii + convert(text.substr(ascii), "UTF-8", "UTF-32LE", [](auto) {});
}

std::int64_t line_after(std::string_view text) {
  return 1 + std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
}

void refuse_other_formats(const InputFile& file) {
  static constexpr std::pair<std::string_view, const char*> kFormats[] = {
      {"PK\3\4", "a zip archive or a workbook; unpack it, or save the sheet as CSV"},
      {"\xD0\xCF\x11\xE0", "an Excel workbook; save the sheet as CSV"},
      {"\x1F\x8B", "gzipped; unpack it first"},
      {"\x93NUMPY", "an npy file"},
      {"version https://git-lfs", "a Git LFS pointer; fetch the file with git lfs pull"},
      {"<!DOCTYPE", "a web page, perhaps from a failed download"},
      {"<!doctype", "a web page, perhaps from a failed download"},
  };
  for (const auto& [magic, what] : kFormats) {
    if (file.has_at(0, magic)) file.reject("it is not a table in text, but ", what);
  }
}

// Empty if the bytes are in no wide encoding.
std::string wide_encoding(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE\0\0"sv)) return "UTF-32LE";
  if (bytes.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32BE";
  if (bytes.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (bytes.starts_with("\xFE\xFF")) return "UTF-16BE";
  // With no mark, UTF-16 shows in the zero halves of its digits and delimiters.
  const std::size_t count = std::min<std::size_t>(bytes.size(), 1024);
  std::size_t zeros[2] = {};
  for (std::size_t i = 0; i < count; ++i) zeros[i % 2] += bytes[i] == 0 ? 1 : 0;
  if (std::max(zeros[0], zeros[1]) <= (count / 8) + (4 * std::min(zeros[0], zeros[1]))) return "";
  return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
}

struct Bytes {
  std::span<char> all;  // with room for one more
  std::shared_ptr<void> memory;
  bool is_plain = false;  // ASCII, with no NUL
};

Bytes read_bytes(const InputFile& file) {
  const auto size = static_cast<std::size_t>(file.size());
  const std::shared_ptr<char[]> memory(new (std::nothrow) char[size + 1]);
  if (memory == nullptr) file.reject_size();
  prefer_huge_pages(memory.get(), size);
  // Each piece is checked while it is still in the cache.
  constexpr std::size_t kPiece = 1 << 18;
  std::atomic<bool> is_plain = true;
  for_each_in_parallel((size + kPiece - 1) / kPiece, [&](std::size_t i) {
    char* const start = memory.get() + (i * kPiece);
    const std::string_view piece(start, std::min(kPiece, size - (i * kPiece)));
    file.read_at(start - memory.get(), start, std::ssize(piece));
    if (ascii_length(piece) < piece.size() || piece.find('\0') != std::string_view::npos) is_plain = false;
  });
  return {{memory.get(), size}, memory, is_plain};
}

void refuse_nul(const InputFile& file, std::string_view text) {
  const std::size_t nul = text.find('\0');
  if (nul == std::string_view::npos) return;
  file.reject("line ", line_after(text.substr(0, nul)), " has a NUL, so it is damaged, or is not text");
}

// Empty for valid UTF-8.
std::string apparent_encoding(const InputFile& file, std::string_view bytes) {
  if (std::string wide = wide_encoding(bytes); !wide.empty()) return wide;
  refuse_nul(file, bytes);
  const std::size_t valid = utf8_length(bytes);
  if (valid == bytes.size()) return "";
  // After letters that only UTF-8 would spell so, a bad byte is damage and not another encoding.
  return valid > ascii_length(bytes) ? "UTF-8" : "WINDOWS-1252";
}

Bytes decoded(const InputFile& file, std::string_view bytes, const std::string& source) {
  const auto text = std::make_shared<std::string>();
  text->reserve(bytes.size());
  const std::size_t taken = convert(bytes, source.c_str(), "UTF-8", [&](std::string_view piece) { *text += piece; });
  // iconv lets numbers past Unicode's last into UTF-8.
  const std::string_view valid(text->data(), utf8_length(*text));
  if (taken < bytes.size() || valid.size() < text->size())
    file.reject("line ", line_after(valid), " is not valid ", source, "; name its encoding with the option encoding");
  refuse_nul(file, *text);
  return {*text, text};
}

}  // namespace

bool is_utf8(std::string_view text) { return utf8_length(text) == text.size(); }

Text read_text(const InputFile& file, const std::string& encoding) {
  refuse_other_formats(file);
  Bytes bytes = read_bytes(file);
  const auto letters = [&] { return std::string_view(bytes.all.data(), bytes.all.size()); };
  const std::string source = encoding.empty() && !bytes.is_plain ? apparent_encoding(file, letters()) : encoding;
  if (!source.empty()) bytes = decoded(file, letters(), source);
  if (encoding.empty() && source == "WINDOWS-1252")
    logging::warn(message("'", file.path(), "' is not UTF-8, and is read as Windows-1252 (option encoding)"));
  if (letters().starts_with("\uFEFF")) bytes.all = bytes.all.subspan(3);
  if (letters().ends_with('\x1A')) bytes.all = bytes.all.first(bytes.all.size() - 1);  // DOS's end of file
  *(bytes.all.data() + bytes.all.size()) = '\0';
  return {letters(), bytes.memory};
}

}  // namespace reel::io
