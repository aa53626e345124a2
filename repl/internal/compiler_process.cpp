#include <reel/repl/internal/compiler_process.h>

#include <reel/core/error.h>
#include <reel/repl/internal/channel.h>
#include <reel/repl/internal/installation.h>
#include <reel/repl/internal/runner.h>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

namespace reel::repl {
namespace {

constexpr int kPollMilliseconds = 20;

}  // namespace

CompilerProcess::CompilerProcess() { start(false); }
CompilerProcess::~CompilerProcess() { stop(); }

void CompilerProcess::start(bool rebuilds_headers) {
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw IOError("cannot start the compiler: " + std::generic_category().message(errno));
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], kCompilerSocket);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  // In a session of its own, it is out of reach of the terminal's Ctrl-C.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);

  std::string program = installation().companions / "reel-compiler";
  std::string option = "--rebuild-headers";
  const std::array<char*, 3> arguments = {program.data(), rebuilds_headers ? option.data() : nullptr, nullptr};
  const int error = posix_spawn(&process_, program.c_str(), &files, &attributes, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    throw IOError("cannot start '" + program + "': " + std::generic_category().message(error));
  }
  socket_ = ends[0];
}

void CompilerProcess::stop() {
  if (socket_ < 0) return;
  shutdown(socket_, SHUT_RDWR);  // the user's code may have forked a copy of the descriptor
  close(std::exchange(socket_, -1));
  waitpid(process_, nullptr, 0);
}

// A damaged file of precompiled headers shows only as a failure to start.
void CompilerProcess::wait_until_ready() {
  for (bool has_rebuilt = false;; has_rebuilt = true) {
    Reply reply;
    const bool has_replied = receive_message(socket_, reply);
    if (has_replied && reply.kind == Reply::Kind::done) return;
    stop();
    if (has_replied || has_rebuilt)
      throw Error("cannot start the compiler: " + (has_replied ? reply.texts.at(0) : "it crashed"));
    start(true);
  }
}

CompilerProcess::Answer CompilerProcess::ask(const Request& request) {
  Answer answer;
  int worker = 0;
  bool is_abandoned = false;
  for (bool is_connected = send_message(socket_, request); is_connected;) {
    if (worker != 0 && !is_abandoned && Runner::is_interrupted()) is_abandoned = kill(worker, SIGTERM) == 0;
    pollfd watched = {socket_, POLLIN, 0};
    if (poll(&watched, 1, kPollMilliseconds) <= 0) continue;
    Reply reply;
    is_connected = receive_message(socket_, reply);
    if (!is_connected || reply.kind == Reply::Kind::died) break;
    if (reply.kind == Reply::Kind::started) worker = reply.process;
    if (reply.kind == Reply::Kind::diagnostic) answer.diagnostics.push_back(std::move(reply.diagnostic));
    if (reply.kind != Reply::Kind::done) continue;
    if (!is_abandoned) return {std::move(answer.diagnostics), std::move(reply.compiled), std::move(reply.texts)};
    // The signal came too late, and is pending: that process must not go on.
    if (!reply.compiled.object.empty()) conclude(Request::Kind::drop);
    break;
  }
  answer.has_died = true;
  return answer;
}

void CompilerProcess::conclude(Request::Kind verdict) { send_message(socket_, Request{.kind = verdict}); }

}  // namespace reel::repl
