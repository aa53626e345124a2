#include <reel/repl/internal/jupyter/output.h>

#include <reel/core/error.h>

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <future>
#include <iostream>
#include <system_error>

namespace reel::repl::jupyter {
namespace {

// A writer waits while its pipe is full, which bounds the rate at which a runaway loop can flood the browser.
constexpr int kPipeBytes = 1 << 18;
constexpr std::string_view kClearToEnd = "\x1b[K";

struct Picture {
  nlohmann::json data;
  std::promise<void> taken;
};

std::array<int, 2> open_pipe() {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw IOError("cannot open a pipe: " + std::generic_category().message(errno));
  return ends;
}

void send(int pipe, Picture* picture) {
  while (write(pipe, &picture, sizeof(void*)) < 0 && errno == EINTR) {
  }
}

bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

// Where a last character starts whose other bytes are still to come, or else the end.
std::size_t end_of_whole_characters(const std::string& text) {
  for (std::size_t length = 1; length <= std::min<std::size_t>(text.size(), 3); ++length) {
    const char byte = text[text.size() - length];
    if (continues_character(byte)) continue;
    const std::size_t needed = std::countl_one(static_cast<unsigned char>(byte));
    return text.size() - (needed > length && needed <= 4 ? length : 0);
  }
  return text.size();
}

}  // namespace

Output::Output()
    : streams_{{{"stdout", STDOUT_FILENO}, {"stderr", STDERR_FILENO}}}, pictures_(open_pipe()), process_(getpid()) {
  for (Stream& stream : streams_) {
    const auto [reading, writing] = open_pipe();
    fcntl(writing, F_SETPIPE_SZ, kPipeBytes);
    stream.original = fcntl(stream.descriptor, F_DUPFD_CLOEXEC, 3);
    stream.pipe = reading;
    dup2(writing, stream.descriptor);
    close(writing);
  }
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  set_front_end(this);
}

Output::~Output() {
  set_front_end(nullptr);
  log_errors();
  for (const Stream& stream : streams_) {
    dup2(stream.original, stream.descriptor);
    close(stream.original);
    close(stream.pipe);
  }
  for (const int end : pictures_) close(end);
}

Terminal Output::terminal() const { return {.columns = 100, .unicode = true, .color = true, .true_color = true}; }

void Output::display(const std::string& type, const std::string& content, const std::string& plain_text) {
  if (getpid() != process_) {  // a forked child's pointers would mean nothing to the kernel
    std::cout << plain_text << std::flush;
    return;
  }
  std::fflush(stdout);
  Picture picture;  // outlives its use, since an interrupted thread is parked and never unwound from here
  picture.data["text/plain"] = plain_text;
  picture.data[type] = content;
  const std::future<void> taken = picture.taken.get_future();
  send(pictures_[1], &picture);
  taken.wait();
}

void Output::wake() const { send(pictures_[1], nullptr); }

void Output::forward(const Publish& publish, int milliseconds) {
  pollfd watched = {pictures_[0], POLLIN, 0};
  Picture* picture = nullptr;
  if (poll(&watched, 1, milliseconds) > 0 && read(pictures_[0], &picture, sizeof(void*)) <= 0) picture = nullptr;
  for (Stream& stream : streams_) {
    const std::string text = stream.take_text();
    if (!text.empty()) publish("stream", {{"name", stream.name}, {"text", text}});
  }
  if (picture == nullptr) return;
  const auto none = nlohmann::json::object();
  publish("display_data", {{"data", std::move(picture->data)}, {"metadata", none}, {"transient", none}});
  std::promise<void>(std::move(picture->taken)).set_value();  // after which the picture may be gone
}

void Output::log_errors() {
  const Stream& errors = streams_[1];
  const std::string bytes = errors.take_bytes();
  if (!bytes.empty()) [[maybe_unused]]
    const ssize_t written = write(errors.original, bytes.data(), bytes.size());
}

std::string Output::Stream::take_bytes() const {
  int waiting = 0;
  if (ioctl(pipe, FIONREAD, &waiting) != 0 || waiting <= 0) return "";
  std::string bytes(waiting, '\0');
  bytes.resize(std::max<ssize_t>(read(pipe, bytes.data(), bytes.size()), 0));
  return bytes;
}

// After a carriage return, a notebook writes over the line's characters, those of escape sequences included. It cannot
// clear the rest of a line, so spaces do that.
std::string Output::Stream::take_text() {
  const std::string bytes = unfinished + take_bytes();
  const std::size_t end = end_of_whole_characters(bytes);
  unfinished = bytes.substr(end);
  std::string text;
  for (std::size_t i = 0; i < end; ++i) {
    const char byte = bytes[i];
    if (byte == kClearToEnd.front() && bytes.compare(i, kClearToEnd.size(), kClearToEnd) == 0) {
      text.append(line_length - column, ' ');
      if (column == 0 && line_length > 0) text += '\r';
      if (column > 0) column = line_length;
      i += kClearToEnd.size() - 1;
      continue;
    }
    text += byte;
    if (!continues_character(byte)) ++column;
    if (byte == '\r' || byte == '\n') column = 0;
    line_length = byte == '\n' ? 0 : std::max(line_length, column);
  }
  return text;
}

}  // namespace reel::repl::jupyter
