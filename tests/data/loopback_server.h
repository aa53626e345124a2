#pragma once

#include <arpa/inet.h>
#include <poll.h>
#include <reel/core/error.h>
#include <reel/io/internal/descriptor.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <thread>

namespace reel::test {

/// A small HTTP server on a free port of 127.0.0.1. A path that was given no reply gets 404.
class LoopbackServer {
 public:
  LoopbackServer() : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in address = {};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (bind(listener_.get(), generic, size) != 0 || listen(listener_.get(), 16) != 0 ||
        getsockname(listener_.get(), generic, &size) != 0) {
      throw IOError("cannot listen on loopback: " + io::system_reason());
    }
    host_ = "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::thread([this] { run(); });
  }

  ~LoopbackServer() {
    stopping_ = true;
    thread_.join();
  }

  const std::string& host() const { return host_; }
  std::string url(const std::string& path = "") const { return "http://" + host_ + path; }
  int requests() const { return requests_; }

  void serve(const std::string& path, const std::string& body) {
    reply(path, "HTTP/1.0 200 OK\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body);
  }

  void redirect(const std::string& path, const std::string& location) {
    reply(path, "HTTP/1.0 302 Found\r\nLocation: " + location + "\r\n\r\n");
  }

  /// Sends these bytes as they are. An empty reply holds the connection open in silence.
  void reply(const std::string& path, const std::string& bytes) {
    const std::scoped_lock lock(mutex_);
    replies_[path] = bytes;
  }

 private:
  bool wait_for(const io::Descriptor& socket) const {
    pollfd event = {.fd = socket.get(), .events = POLLIN, .revents = 0};
    while (!stopping_) {
      if (poll(&event, 1, 10) > 0) return true;
    }
    return false;
  }

  std::string reply_to(const std::string& request) {
    const std::size_t start = request.find(' ') + 1;
    const std::scoped_lock lock(mutex_);
    const auto found = replies_.find(request.substr(start, request.find(' ', start) - start));
    return found != replies_.end() ? found->second : "HTTP/1.0 404 Not Found\r\n\r\n";
  }

  void run() {
    while (wait_for(listener_)) {
      const io::Descriptor client(accept(listener_.get(), nullptr, nullptr));
      std::string request;
      std::array<char, 1024> buffer{};
      while (!request.ends_with("\r\n\r\n") && wait_for(client)) {
        const ssize_t got = recv(client.get(), buffer.data(), buffer.size(), 0);
        if (got <= 0) break;
        request.append(buffer.data(), got);
      }
      ++requests_;
      const std::string bytes = reply_to(request);
      if (bytes.empty()) wait_for(client);
      send(client.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    }
  }

  io::Descriptor listener_;
  std::string host_;
  std::mutex mutex_;
  std::map<std::string, std::string> replies_;
  std::atomic<int> requests_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace reel::test
