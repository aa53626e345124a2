// reel-compiler turns the engine's pieces of C++ into object code.
//
// Clang cannot undo an input: after an error it has lost instantiations and kept half-made code, and it may crash. So
// before each request this process forks a spare copy of itself. If the request is not to last, it exits, and the
// spare carries on from the moment before.
#include <reel/repl/internal/channel.h>
#include <reel/repl/internal/compiler/frontend.h>
#include <reel/repl/internal/compiler/headers.h>

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <exception>
#include <string_view>

namespace reel::repl {
namespace {

// What the working process tells its spare. One that dies says nothing.
constexpr char kLeave = 'l';
constexpr char kTakeOver = 't';

// SIGTERM abandons a request, but must not cut a message short.
void allow_abandoning(bool allowed) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(allowed ? SIG_UNBLOCK : SIG_BLOCK, &signals, nullptr);
}

void reply(Reply message) {
  if (!send_message(kCompilerSocket, std::move(message))) _exit(0);
}

Request next_request() {
  Request request;
  if (!receive_message(kCompilerSocket, request)) _exit(0);
  return request;
}

// Returns when the spare is to take over.
void stand_by(int pipe, pid_t worker) {
  std::array<pollfd, 2> watched = {{{pipe, POLLIN, 0}, {kCompilerSocket, 0, 0}}};
  while (poll(watched.data(), watched.size(), -1) <= 0) {
  }
  if (watched[0].revents == 0) {  // the engine has gone, perhaps in the middle of an endless compilation
    if (getppid() == worker) kill(worker, SIGKILL);
    _exit(0);
  }
  char order = 0;
  if (read(pipe, &order, 1) != 1) reply({.kind = Reply::Kind::died});
  if (order == kLeave) _exit(0);
  close(pipe);
}

// Returns the pipe to a new spare. The parent does the work, since a child must map LLVM's pages again.
int fork_spare() {
  while (true) {
    std::array<int, 2> ends = {};
    const pid_t worker = getpid();
    const pid_t spare = pipe(ends.data()) == 0 ? fork() : -1;
    if (spare < 0) _exit(1);
    close(ends[spare == 0 ? 1 : 0]);
    if (spare != 0) return ends[1];
    stand_by(ends[0], worker);
  }
}

// Returns whether what the request did is to last.
bool serve(Frontend& frontend, const Request& request) {
  reply({.kind = Reply::Kind::started, .process = getpid()});
  Reply answer;
  allow_abandoning(true);
  if (request.kind == Request::Kind::compile) {
    answer.compiled = frontend.compile(request, [](const Diagnostic& diagnostic) {
      allow_abandoning(false);
      reply({.kind = Reply::Kind::diagnostic, .diagnostic = diagnostic});
      allow_abandoning(true);
    });
  } else {
    answer.texts = frontend.look_up(request);
  }
  allow_abandoning(false);
  const bool awaits_verdict = !answer.compiled.object.empty();
  reply(std::move(answer));
  if (!awaits_verdict) return false;
  const Request::Kind verdict = next_request().kind;
  if (verdict == Request::Kind::drop) return false;
  frontend.conclude(verdict == Request::Kind::publish);
  return true;
}

// Dying without a word makes the engine try again, with the headers rebuilt.
Frontend start(bool rebuilds_headers) {
  const Headers headers(rebuilds_headers);
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  try {
    return Frontend(headers.arguments());
  } catch (const std::exception&) {
    if (rebuilds_headers) throw;
    _exit(1);
  }
}

[[noreturn]] void work(bool rebuilds_headers) {
  Frontend frontend = start(rebuilds_headers);
  std::signal(SIGCHLD, SIG_IGN);
  allow_abandoning(false);
  reply({});
  while (true) {
    const int spare = fork_spare();
    const char order = serve(frontend, next_request()) ? kLeave : kTakeOver;
    if (write(spare, &order, 1) != 1 || order == kTakeOver) _exit(0);
    close(spare);
  }
}

}  // namespace
}  // namespace reel::repl

int main(int argc, char** argv) {
  const rlimit no_core_files = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  // Spares outlive their parents, and a container may have nothing else that would reap them.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (fork() != 0) {
    close(reel::repl::kCompilerSocket);
    while (wait(nullptr) > 0) {
    }
    _exit(0);
  }
  try {
    reel::repl::work(argc > 1 && std::string_view(argv[1]) == "--rebuild-headers");
  } catch (const std::exception& error) {
    reel::repl::send_message(reel::repl::kCompilerSocket,
                             reel::repl::Reply{.kind = reel::repl::Reply::Kind::died, .texts = {error.what()}});
    _exit(1);
  }
}
