#include <reel/repl/internal/channel.h>

#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <type_traits>

namespace reel::repl {
namespace {

// One walk over the fields serves both ways: `copy` is given each run of bytes, to read or to fill.
template <class T, class Copy>
void walk(T& value, Copy& copy) {
  if constexpr (std::is_scalar_v<T>) {
    copy(&value, sizeof value);
  } else if constexpr (requires { value.fields(); }) {
    std::apply([&](auto&... field) { (walk(field, copy), ...); }, value.fields());
  } else {
    std::size_t size = value.size();
    walk(size, copy);
    value.resize(size);
    if constexpr (std::is_same_v<T, std::string>) {
      copy(value.data(), size);
    } else {
      for (auto& item : value) walk(item, copy);
    }
  }
}

template <class Transfer>
bool transfer_all(std::string& bytes, Transfer transfer) {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = transfer(bytes.data() + done, bytes.size() - done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) done += count;
  }
  return true;
}

template <class Message>
bool send_any(int socket, Message& message) {
  std::string bytes(sizeof(std::size_t), '\0');
  auto append = [&](const void* data, std::size_t size) { bytes.append(static_cast<const char*>(data), size); };
  walk(message, append);
  const std::size_t size = bytes.size() - sizeof size;
  std::memcpy(bytes.data(), &size, sizeof size);
  return transfer_all(bytes, [&](char* data, std::size_t count) { return send(socket, data, count, MSG_NOSIGNAL); });
}

template <class Message>
bool receive_any(int socket, Message& message) {
  const auto receive = [&](char* data, std::size_t count) { return recv(socket, data, count, 0); };
  std::size_t size = 0;
  std::string bytes(sizeof size, '\0');
  if (!transfer_all(bytes, receive)) return false;
  std::memcpy(&size, bytes.data(), sizeof size);
  bytes.resize(size);
  if (!transfer_all(bytes, receive)) return false;
  std::size_t at = 0;
  auto take = [&](void* data, std::size_t count) { at += bytes.copy(static_cast<char*>(data), count, at); };
  walk(message, take);
  return true;
}

}  // namespace

bool send_message(int socket, Request request) { return send_any(socket, request); }
bool send_message(int socket, Reply reply) { return send_any(socket, reply); }
bool receive_message(int socket, Request& request) { return receive_any(socket, request); }
bool receive_message(int socket, Reply& reply) { return receive_any(socket, reply); }

}  // namespace reel::repl
