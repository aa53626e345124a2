#include <reel/io/inspect.h>

#include <reel/core/internal/text_table.h>
#include <reel/io/gguf.h>
#include <reel/io/internal/idx_header.h>
#include <reel/io/internal/npy_format.h>
#include <reel/io/internal/safetensors_header.h>
#include <reel/io/internal/stored_facts.h>
#include <reel/io/internal/zip.h>

#include <algorithm>
#include <ostream>

namespace reel::io {
namespace {

using reel::detail::printable;
using reel::detail::TextRow;
using reel::detail::with_commas;

constexpr std::string_view kDigits = "0123456789";

// "float32" for the "F32" of safetensors and GGUF. Other names stay.
std::string type_from_code(const std::string& code) {
  static const std::map<std::string, std::string> kKinds = {{"F", "float"}, {"BF", "bfloat"}, {"I", "int"},
                                                            {"U", "uint"},  {"C", "complex"}, {"BOOL", "bool"}};
  const std::size_t digits = std::min(code.find_first_of(kDigits), code.size());
  const auto kind = kKinds.find(code.substr(0, digits));
  if (kind == kKinds.end() || code.find_first_not_of(kDigits, digits) != std::string::npos) return code;
  return kind->second + code.substr(digits);
}

std::string type_of(const Encoding& encoding) {
  if (std::cmp_equal(encoding.bytes, size_of(encoding.dtype)) && !encoding.is_unsigned)
    return to_string(encoding.dtype);
  return message(encoding.is_unsigned ? "uint" : "int", 8 * encoding.bytes);
}

void add_safetensors(FileSummary& summary, const InputFile& file) {
  SafetensorsHeader header;
  const std::int64_t data_start = read_header(file, header);
  add_stored_facts(summary, std::move(header.metadata));
  const std::map<std::string, std::string> counts = {
      {".fit.epochs", "epochs planned"}, {".fit.epochs_done", "epochs done"}, {".fit.updates", "updates"}};
  for (const SafetensorsHeader::Entry& entry : header.entries) {
    summary.arrays.push_back({entry.name, type_from_code(entry.dtype), entry.shape});
    std::int64_t count = 0;
    if (!counts.contains(entry.name) || entry.dtype != "I64" || entry.end - entry.begin != sizeof count) continue;
    file.read_at(data_start + entry.begin, &count, sizeof count);
    summary.facts.push_back({counts.at(entry.name), message(count)});
  }
}

void add_array(FileSummary& summary, const std::string& name, const NpySource& source) {
  const NpyHeader header = read_npy_header(source);
  summary.arrays.push_back({name, header.encoding ? type_of(*header.encoding) : header.descr, header.shape});
}

void add_npz(FileSummary& summary, const InputFile& file) {
  summary.format = "npz";
  ZipReader archive(file);
  const std::vector<ZipMember> members = archive.members();
  if (std::ranges::any_of(members, [](const ZipMember& member) { return member.name.ends_with("/data.pkl"); }))
    file.reject("it is a pickle from torch.save; save it with safetensors.torch.save_file instead");
  for (const ZipMember& member : members) {
    if (is_archive_clutter(member.name)) continue;
    if (!member.name.ends_with(".npy")) {
      summary.facts.push_back({"other member", member.name});
      continue;
    }
    const std::string name = member.name.substr(0, member.name.rfind('.'));
    archive.open_unchecked(member);
    add_array(summary, name, {file, excerpt(name), member.size, [&](void* destination, std::int64_t count) {
                                archive.read(destination, count);
                              }});
  }
}

std::string gguf_value(const GgufFile& file, const std::string& key) {
  constexpr std::int64_t kMostShown = 5;
  std::vector<std::string> items;
  std::int64_t count = 0;
  if (file.is_text(key)) {
    items = file.texts(key);
    count = std::ssize(items);
    if (count == 1) return items[0];
    items.resize(std::min(count, kMostShown));
    for (std::string& item : items) item = message("'", item, "'");
  } else {
    const Tensor numbers = file.numbers(key).flatten();
    for (count = numbers.numel(); std::ssize(items) < std::min(count, kMostShown);) {
      const Tensor number = numbers.select(0, std::ssize(items));
      items.push_back(number.dtype() == bool_       ? (number.item<bool>() ? "true" : "false")
                      : is_floating(number.dtype()) ? message(number.item<double>())
                                                    : message(number.item<std::int64_t>()));
    }
  }
  std::string text;
  for (const std::string& item : items) text += message(text.empty() ? "" : ", ", item);
  return count > kMostShown ? message(with_commas(count), " items: ", text, ", ...") : text;
}

void add_gguf(FileSummary& summary) {
  summary.format = "GGUF";
  const GgufFile file(summary.path);
  for (const std::string& key : file.keys()) {
    try {
      summary.facts.push_back({key, gguf_value(file, key)});
    } catch (const Error&) {
      summary.facts.push_back({key, "(a list of lists, or a number past int64)"});
    }
  }
  for (const std::string& name : file.names())
    summary.arrays.push_back({name, type_from_code(file.type(name)), file.shape(name)});
}

void add_idx(FileSummary& summary, const InputFile& file, bool is_gzipped) {
  summary.format = "IDX";
  Unpacker contents(file);
  const auto [encoding, shape] = read_idx_header(file, contents);
  const std::optional<std::int64_t> bytes = stored_bytes(shape, encoding);
  if (!bytes || (!is_gzipped && !contents.may_hold(*bytes))) file.reject("it is cut off: its shape is ", shape);
  if (is_gzipped) summary.facts.push_back({"compression", "gzip"});
  summary.arrays.push_back({"", type_of(encoding), shape});
}

// The file's first bytes, and then 0xFF, which no format below has there.
std::string start_of(const InputFile& file, bool unpacks) {
  std::string start(16, '\xFF');
  if (unpacks) {
    Unpacker(file).read(start.data(), std::ssize(start));
  } else {
    file.read_at(0, start.data(), std::min(file.size(), std::ssize(start)));
  }
  return start;
}

bool is_idx(const std::string& start) { return start[0] == 0 && start[1] == 0 && start[2] >= 0x08 && start[2] <= 0x0E; }

// A length of less than 4 GiB, and then JSON.
bool is_safetensors(const std::string& start) {
  return start.substr(4, 4) == std::string(4, '\0') && std::string_view("{ \t\r\n").find(start[8]) != std::string::npos;
}

// Protobuf has no magic. Writers begin with field 1, which is a small version, and go on with one of fields 2 to 8.
bool is_onnx(const std::string& start) {
  return start[0] == 0x08 && start[1] >= 1 && start[1] <= 0x40 &&
         std::string_view("\x12\x1a\x22\x28\x32\x3a\x42").find(start[2]) != std::string::npos;
}

FileSummary summarize(const std::string& path) {
  const InputFile file(path);
  FileSummary summary;
  summary.path = path;
  summary.bytes = file.size();
  const std::string start = start_of(file, false);
  const bool is_gzipped = start.starts_with("\x1f\x8b");
  if (is_safetensors(start) && !start.starts_with("GGUF")) {
    add_safetensors(summary, file);
  } else if (start.starts_with("\x93NUMPY")) {
    summary.format = "npy";
    add_array(summary, "", npy_source(file));
  } else if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) {
    add_npz(summary, file);
  } else if (start.starts_with("GGUF")) {
    add_gguf(summary);
  } else if (is_idx(start_of(file, is_gzipped))) {
    add_idx(summary, file, is_gzipped);
  } else if (is_onnx(start)) {
    summary.format = "ONNX";
  } else if (file.has_at(0, "version https://git-lfs")) {
    file.reject("it is a Git LFS pointer; fetch the file with git lfs pull");
  } else if (is_gzipped) {
    file.reject("it is gzipped, and not IDX; unpack it first");
  } else {
    file.reject(file.size() == 0 ? "it is empty" : "it is none of safetensors, npy, npz, GGUF, IDX and ONNX");
  }
  return summary;
}

// It stops at the largest int64, which only a damaged header reaches.
std::int64_t count_of(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (__builtin_mul_overflow(count, size, &count)) count = INT64_MAX;
  }
  return count;
}

std::string shortened(const std::string& text) {
  constexpr std::size_t kLongest = 200;
  if (text.size() <= kLongest) return text;
  std::size_t length = kLongest;
  while (length > 0 && (text[length] & 0xC0) == 0x80) --length;  // keep UTF-8 whole
  return message(text.substr(0, length), "... (", with_commas(std::ssize(text)), " bytes)");
}

}  // namespace

FileSummary::FileSummary() = default;
FileSummary::FileSummary(const FileSummary& other) = default;
FileSummary& FileSummary::operator=(const FileSummary& other) = default;
FileSummary::~FileSummary() = default;

FileSummary inspect(const std::string& path) {
  try {
    return summarize(path);
  } catch (const IOError& error) {
    fail<IOError>(printable(error.what()));
  }
}

std::string to_string(const FileSummary& summary) {
  std::string text =
      printable(message(summary.path, ": ", summary.format, ", ", reel::detail::format_bytes(summary.bytes))) + "\n";
  std::vector<TextRow> rows;
  rows.reserve(summary.facts.size());
  for (const auto& [name, value] : summary.facts) rows.push_back({shortened(name), shortened(value)});
  if (!rows.empty()) text += "\n" + reel::detail::format_rows("ll", rows);
  if (summary.arrays.empty()) return text;

  rows = {{"Name", "Type", "Shape", "Elements"}};
  std::int64_t total = 0;
  for (const auto& [name, type, shape] : summary.arrays) {
    rows.push_back(
        {name.empty() ? "-" : shortened(name), shortened(type), to_string(shape), with_commas(count_of(shape))});
    total += std::min(count_of(shape), INT64_MAX - total);
  }
  const std::int64_t count = std::ssize(summary.arrays);
  return message(text, "\n", reel::detail::format_table("lllr", rows), with_commas(count),
                 count == 1 ? " array, " : " arrays, ", with_commas(total), total == 1 ? " element\n" : " elements\n");
}

std::ostream& operator<<(std::ostream& out, const FileSummary& summary) { return out << to_string(summary); }

}  // namespace reel::io
