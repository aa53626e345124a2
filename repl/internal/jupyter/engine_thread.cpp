#include <reel/repl/internal/jupyter/engine_thread.h>

#include <pthread.h>

#include <csignal>
#include <utility>

namespace reel::repl::jupyter {
namespace {

void mask_interrupts(int how) {
  sigset_t interrupts;
  sigemptyset(&interrupts);
  sigaddset(&interrupts, SIGINT);
  pthread_sigmask(how, &interrupts, nullptr);
}

}  // namespace

EngineThread::EngineThread() {
  std::signal(SIGINT, [](int /*signal*/) {});  // until the engine has a handler
  mask_interrupts(SIG_BLOCK);
  sem_init(&has_task_, 0, 0);
  thread_ = std::thread(&EngineThread::serve, this);
}

EngineThread::~EngineThread() {
  sem_post(&has_task_);
  thread_.join();
}

std::future<void> EngineThread::start(std::function<void(Engine&)> task, std::function<void()> when_ready) {
  const auto run = std::make_shared<std::packaged_task<void()>>([this, task = std::move(task)] {
    if (failure_) std::rethrow_exception(failure_);
    task(*engine_);
  });
  std::future<void> result = run->get_future();
  task_ = [run, when_ready = std::move(when_ready)] {
    (*run)();
    when_ready();
  };
  sem_post(&has_task_);
  return result;
}

void EngineThread::serve() {
  mask_interrupts(SIG_UNBLOCK);
  try {
    engine_ = std::make_unique<Engine>(EngineOptions{.color = true});
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
  while (true) {
    if (sem_wait(&has_task_) != 0) continue;
    if (!task_) break;
    std::exchange(task_, nullptr)();
  }
  engine_.reset();
}

}  // namespace reel::repl::jupyter
