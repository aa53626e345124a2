#include <reel/nn/internal/event_file.h>

#include <reel/core/internal/fail.h>

#include <bit>
#include <chrono>
#include <filesystem>
#include <string_view>

namespace reel::nn::detail {
namespace {

// The fields' numbers in TensorBoard's event.proto and summary.proto.
constexpr int kEventWallTime = 1;
constexpr int kEventStep = 2;
constexpr int kEventFileVersion = 3;
constexpr int kEventSummary = 5;
constexpr int kEventSessionLog = 7;
constexpr int kSessionLogStatus = 1;
constexpr int kSummaryValue = 1;
constexpr int kValueTag = 1;
constexpr int kValueSimple = 2;

constexpr int kStatusStart = 1;

template <class Word>
std::string little_endian(Word word) {
  std::string bytes;
  for (std::size_t i = 0; i < sizeof word; ++i) bytes += static_cast<char>(word >> 8 * i);
  return bytes;
}

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

// A key is the field's number, and three bits for how its value is laid out.
std::string integer_field(int number, std::int64_t value) { return varint(number << 3) + varint(value); }
std::string double_field(int number, double value) {
  return varint(number << 3 | 1) + little_endian(std::bit_cast<std::uint64_t>(value));
}
std::string bytes_field(int number, const std::string& value) {
  return varint(number << 3 | 2) + varint(value.size()) + value;
}
std::string float_field(int number, float value) {
  return varint(number << 3 | 5) + little_endian(std::bit_cast<std::uint32_t>(value));
}

// CRC-32C, rotated and offset as the record format has it.
std::string checksum(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82F63B78U : 0);
  }
  return little_endian(std::rotr(~crc, 15) + 0xA282EAD8U);
}

std::int64_t microseconds_now() {
  using namespace std::chrono;
  return duration_cast<microseconds>(system_clock::now().time_since_epoch()).count();
}

std::string record(std::int64_t step, const std::string& content) {
  const std::string event = double_field(kEventWallTime, static_cast<double>(microseconds_now()) / 1e6) +
                            (step != 0 ? integer_field(kEventStep, step) : "") + content;
  const std::string length = little_endian(static_cast<std::uint64_t>(event.size()));
  return length + checksum(length) + event + checksum(event);
}

// A folder's files are read in the order of their names.
std::string new_path_in(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail<IOError>("TensorBoard: cannot make the folder '", folder, "': ", error.message());
  std::string time = std::to_string(microseconds_now());
  time.insert(time.size() - 6, ".");
  return message(folder, "/events.out.tfevents.", time, ".", ::getpid());
}

}  // namespace

EventFile::EventFile(const std::string& folder, std::int64_t first_step)
    : file_(new_path_in(folder),
            record(0, bytes_field(kEventFileVersion, "brain.Event:2")) +
                record(first_step, bytes_field(kEventSessionLog, integer_field(kSessionLogStatus, kStatusStart)))) {}

void EventFile::add(std::int64_t step, const Logs& figures) {
  std::string summary;
  for (const auto& [name, value] : figures) {
    summary +=
        bytes_field(kSummaryValue, bytes_field(kValueTag, name) + float_field(kValueSimple, static_cast<float>(value)));
  }
  file_.append(record(step, bytes_field(kEventSummary, summary)));
}

}  // namespace reel::nn::detail
