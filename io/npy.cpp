#include <reel/io/npy.h>

#include <reel/io/internal/atomic_file.h>
#include <reel/io/internal/npy_format.h>
#include <reel/io/internal/zip.h>

#include <algorithm>
#include <set>

namespace reel::io {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr std::int64_t kLeastLimit = std::int64_t{1} << 30;
constexpr std::int64_t kLimitRatio = 250;

std::string array_name(const ZipMember& member) {
  return member.name.substr(0, member.name.size() - (member.name.ends_with(kSuffix) ? kSuffix.size() : 0));
}

std::vector<ZipMember> wanted_members(const InputFile& file, const ZipReader& archive, const NpzOptions& options) {
  const std::set<std::string> asked(options.names.begin(), options.names.end());
  std::set<std::string> seen;
  std::vector<ZipMember> wanted;
  for (const ZipMember& member : archive.members()) {
    if (is_archive_clutter(member.name)) continue;
    const std::string name = array_name(member);
    if (!seen.insert(name).second) file.reject("the name ", excerpt(name), " occurs twice");
    if (asked.empty() || asked.contains(name)) wanted.push_back(member);
  }
  for (const std::string& name : asked) {
    if (!seen.contains(name)) file.reject("it has no array ", excerpt(name));
  }
  return wanted;
}

}  // namespace

Tensor load_npy(const std::string& path) { return read_npy(npy_source(InputFile(path))); }

void save_npy(const std::string& path, const Tensor& tensor) {
  const NpyBytes bytes = encode_npy(tensor, "save_npy: the tensor");
  AtomicFile file(path);
  file.write(bytes.header.data(), bytes.header.size());
  file.write(bytes.data(), bytes.data_size());
  file.commit();
}

TensorDict load_npz(const std::string& path, const NpzOptions& options) {
  const InputFile file(path);
  if (file.has_at(0, "\x93NUMPY")) file.reject("it is not an archive, but a single array; try load_npy");
  ZipReader archive(file);
  const std::vector<ZipMember> members = wanted_members(file, archive, options);

  const std::int64_t limit = options.max_bytes.value_or(std::max(kLeastLimit, kLimitRatio * file.size()));
  std::int64_t total = 0;
  for (const ZipMember& member : members) {
    if (member.size > limit - total) file.reject("it unpacks to more than the limit of ", limit, " bytes (max_bytes)");
    total += member.size;
  }

  TensorDict tensors;
  for (const ZipMember& member : members) {
    const std::string name = array_name(member);
    archive.open(member);
    tensors.set(name, read_npy({file, excerpt(name), member.size,
                                [&](void* destination, std::int64_t count) { archive.read(destination, count); }}));
    archive.finish();
  }
  return tensors;
}

void save_npz(const std::string& path, const TensorDict& tensors, const SaveNpzOptions& options) {
  std::vector<NpyBytes> arrays;
  arrays.reserve(tensors.size());  // the members point into it
  std::vector<NewZipMember> members;
  for (const auto& [name, tensor] : tensors) {
    const NpyBytes& bytes = arrays.emplace_back(encode_npy(tensor, message("save_npz: tensor ", excerpt(name))));
    members.push_back(
        {message(name, kSuffix), {bytes.header, {static_cast<const char*>(bytes.data()), bytes.data_size()}}});
  }
  write_zip(path, members, options.compress);
}

}  // namespace reel::io
