#include <reel/gpu/variant.h>

#include <reel/gpu/kernels/kernels.h>

#include <set>

namespace reel::gpu {
namespace {

struct File {
  std::string_view name;
  std::string_view text;
};

constexpr File kFiles[] = {
#include <kernel_sources.inc>
};

std::string text_of(std::string_view name) {
  for (const File& file : kFiles) {
    if (file.name == name) return message("#line 1 \"", name, ".cl\"\n", file.text);
  }
  fail<ValueError>("there is no kernel source named '", name, "'");
}

}  // namespace

Variant& Variant::include(std::string_view file) {
  key_.append(file).push_back('\n');
  return *this;
}

Variant& Variant::define(std::string_view name, std::string_view text) {
  key_.append(name).append(" ").append(text).push_back('\n');
  return *this;
}

Variant& Variant::define(std::string_view name, std::int64_t value) { return define(name, std::to_string(value)); }

Variant& Variant::dtype(std::string_view name, DType dtype) {
  uses_float64_ |= dtype == float64;
  return define(name, static_cast<int>(dtype));
}

Variant& Variant::wide(bool is_wide) { return is_wide ? define("WIDE", 1) : *this; }

Variant& Variant::end_with(std::string_view text) {
  key_.append("\n").append(text);
  return *this;
}

std::string Variant::source() const {
  std::string macros = message("#define HAS_FLOAT64 ", uses_float64_ ? 1 : 0, "\n");
  std::string files = text_of("prelude");
  for (std::string_view rest = key_; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(line.size() + 1);
    if (line.empty()) return message(macros, files, "#line 1 \"gpu_source\"\n", rest, "\n");
    if (line.find(' ') == std::string_view::npos) {
      files += text_of(line);
    } else {
      macros += message("#define ", line, "\n");
    }
  }
  return macros + files;
}

std::vector<Variant> all_variants() {
  std::vector<Variant> variants;
  for (const Family& family : families()) family.add_variants(variants);
  std::set<std::string> seen;
  std::erase_if(variants, [&](const Variant& variant) { return !seen.insert(variant.key()).second; });
  return variants;
}

}  // namespace reel::gpu
