#include <reel/io/internal/zip.h>

#include <reel/io/internal/atomic_file.h>

#ifdef REEL_HAS_ZIP
#include <dlfcn.h>
#include <zip.h>
#endif

#include <algorithm>

namespace reel::io {

#ifdef REEL_HAS_ZIP

namespace {

constexpr const char* kNotInstalled = "zip archives need libzip, which is not installed";
// A member's size is believed without a trial up to this many bytes, or this many times what it takes in the file.
constexpr std::int64_t kUntriedBytes = 64 << 20;
constexpr std::int64_t kUntriedRatio = 8;

// The library is never unloaded, as its cryptography library leaves exit handlers behind.
struct Libzip {
  static void* load() {
    for (const char* name : {"libzip.so.5", "libzip.so.4"}) {
      if (void* found = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return found;
    }
    return nullptr;
  }

  void* find(const char* name) {
    void* symbol = complete ? dlsym(library, name) : nullptr;
    complete = symbol != nullptr;
    return symbol;
  }

  void* library = load();
  bool complete = library != nullptr;
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name
#define REEL_ZIP_FUNCTION(name) decltype(&zip_##name) name = reinterpret_cast<decltype(&zip_##name)>(find("zip_" #name))
  REEL_ZIP_FUNCTION(open);
  REEL_ZIP_FUNCTION(close);
  REEL_ZIP_FUNCTION(discard);
  REEL_ZIP_FUNCTION(strerror);
  REEL_ZIP_FUNCTION(get_num_entries);
  REEL_ZIP_FUNCTION(stat_index);
  REEL_ZIP_FUNCTION(fopen_index);
  REEL_ZIP_FUNCTION(fread);
  REEL_ZIP_FUNCTION(fclose);
  REEL_ZIP_FUNCTION(file_strerror);
  REEL_ZIP_FUNCTION(file_add);
  REEL_ZIP_FUNCTION(file_set_mtime);
  REEL_ZIP_FUNCTION(set_file_compression);
  REEL_ZIP_FUNCTION(source_buffer_fragment);
  REEL_ZIP_FUNCTION(source_free);
#undef REEL_ZIP_FUNCTION
};

const Libzip& libzip() {
  static const Libzip instance;
  return instance;
}

struct Closer {
  void operator()(zip_t* archive) const { libzip().discard(archive); }
  void operator()(zip_file_t* member) const { libzip().fclose(member); }
};

// False after a failure, which the archive then describes.
bool add_member(zip_t* archive, const NewZipMember& member, bool compress) {
  constexpr time_t kFixedTime = 315'619'200;  // early in 1980, so that equal contents make equal files
  constexpr zip_uint32_t kUsualLevel = 6;
  std::vector<zip_buffer_fragment_t> fragments;
  for (const std::string_view part : member.parts) {
    if (!part.empty())
      fragments.push_back({reinterpret_cast<zip_uint8_t*>(const_cast<char*>(part.data())), part.size()});
  }
  zip_source_t* source = libzip().source_buffer_fragment(archive, fragments.data(), fragments.size(), 0);
  if (source == nullptr) return false;
  const zip_int64_t index = libzip().file_add(archive, member.name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) {
    libzip().source_free(source);
    return false;
  }
  return libzip().file_set_mtime(archive, index, kFixedTime, 0) == 0 &&
         libzip().set_file_compression(archive, index, compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE, kUsualLevel) == 0;
}

}  // namespace

std::string zip_obstacle() { return libzip().complete ? "" : kNotInstalled; }

struct ZipReader::State {
  const InputFile& file;
  std::unique_ptr<zip_t, Closer> archive = {};
  std::unique_ptr<zip_file_t, Closer> reader = {};
  std::string name = {};
  std::int64_t left = 0;

  std::int64_t read_some(void* destination, std::int64_t count) const {
    const zip_int64_t got = libzip().fread(reader.get(), destination, std::min<std::int64_t>(count, 1 << 30));
    if (got < 0) file.reject(excerpt(name), " is damaged (", libzip().file_strerror(reader.get()), ")");
    return got;
  }
};

ZipReader::ZipReader(const InputFile& file) : state_(new State{file}) {
  if (!libzip().complete) file.reject(kNotInstalled);
  int error = 0;
  state_->archive.reset(libzip().open(file.path().c_str(), ZIP_RDONLY, &error));
  if (state_->archive != nullptr) return;
  file.reject(file.has_at(0, "PK") ? "it is a zip archive that is cut off or damaged" : "it is not a zip archive",
              " (libzip's error ", error, ")");
}

std::vector<ZipMember> ZipReader::members() const {
  zip_t* archive = state_->archive.get();
  std::vector<ZipMember> all;
  zip_uint64_t room = state_->file.size();
  for (std::int64_t index = 0, count = libzip().get_num_entries(archive, 0); index < count; ++index) {
    zip_stat_t status;
    if (libzip().stat_index(archive, index, 0, &status) != 0) state_->file.reject(libzip().strerror(archive));
    if (status.comp_size > room) state_->file.reject("its members overlap, or claim more bytes than it has");
    room -= status.comp_size;
    all.push_back({status.name, index, static_cast<std::int64_t>(std::min<zip_uint64_t>(status.size, INT64_MAX)),
                   static_cast<std::int64_t>(status.comp_size)});
  }
  return all;
}

void ZipReader::open_unchecked(const ZipMember& member) {
  State& state = *state_;
  state.reader.reset(libzip().fopen_index(state.archive.get(), member.index, 0));
  if (state.reader == nullptr) {
    state.file.reject(excerpt(member.name), " cannot be unpacked (", libzip().strerror(state.archive.get()), ")");
  }
  state.name = member.name;
  state.left = member.size;
}

void ZipReader::open(const ZipMember& member) {
  open_unchecked(member);
  if (member.size <= std::max(kUntriedBytes, kUntriedRatio * member.packed_size)) return;
  finish();
  open_unchecked(member);
}

void ZipReader::read(void* destination, std::int64_t count) {
  for (std::int64_t done = 0; done < count;) {
    const std::int64_t got = state_->read_some(static_cast<char*>(destination) + done, count - done);
    if (got == 0) state_->file.reject(excerpt(state_->name), " is shorter than the archive says");
    done += got;
  }
  state_->left -= count;
}

void ZipReader::finish() {
  std::vector<char> scratch(std::clamp<std::int64_t>(state_->left, 1, 1 << 17));
  while (state_->left > 0) read(scratch.data(), std::min(state_->left, std::ssize(scratch)));
  // libzip compares the checksum once a read meets the end.
  if (state_->read_some(scratch.data(), 1) != 0) {
    state_->file.reject(excerpt(state_->name), " is longer than the archive says");
  }
}

void write_zip(const std::string& path, const std::vector<NewZipMember>& members, bool compress) {
  AtomicFile file(path);
  if (!libzip().complete) file.give_up(kNotInstalled);
  if (members.empty()) {  // libzip writes no file for these
    constexpr char kEndOfDirectory[22] = "PK\5\6";
    file.write(kEndOfDirectory, sizeof kEndOfDirectory);
    file.commit();
    return;
  }

  int error = 0;
  std::unique_ptr<zip_t, Closer> archive(
      libzip().open(file.temporary_path().c_str(), ZIP_CREATE | ZIP_TRUNCATE, &error));
  if (archive == nullptr) file.give_up(message("libzip's error ", error));
  for (const NewZipMember& member : members) {
    if (member.name.size() > UINT16_MAX || member.name.find('\0') != std::string::npos) {
      file.give_up(message("the name ", excerpt(member.name), " is too long, or has a NUL"));
    }
    if (!add_member(archive.get(), member, compress)) {
      file.give_up(message(excerpt(member.name), " cannot be added (", libzip().strerror(archive.get()), ")"));
    }
  }
  zip_t* const written = archive.release();  // a close that succeeds frees it
  if (libzip().close(written) != 0) {
    archive.reset(written);
    file.give_up(libzip().strerror(written));
  }
  file.reopen();
  file.commit();
}

#else

constexpr const char* kNotBuilt = "zip archives need libzip, and reel was built without it";

std::string zip_obstacle() { return kNotBuilt; }

struct ZipReader::State {};

// The constructor throws, so nothing reaches the other members.
ZipReader::ZipReader(const InputFile& file) { file.reject(kNotBuilt); }
std::vector<ZipMember> ZipReader::members() const { return {}; }
void ZipReader::open(const ZipMember& /*member*/) {}
void ZipReader::open_unchecked(const ZipMember& /*member*/) {}
void ZipReader::read(void* /*destination*/, std::int64_t /*count*/) {}
void ZipReader::finish() {}

void write_zip(const std::string& path, const std::vector<NewZipMember>& /*members*/, bool /*compress*/) {
  AtomicFile(path).give_up(kNotBuilt);
}

#endif

ZipReader::~ZipReader() = default;

}  // namespace reel::io
