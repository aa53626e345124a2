#pragma once

#include <reel/repl/internal/engine.h>

#include <semaphore.h>

#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <thread>

namespace reel::repl::jupyter {

/// The engine on a thread of its own, so that the kernel can publish output while a cell runs, and can answer Jupyter
/// while the compiler starts. Only this thread and those that it starts receive SIGINT, which xeus's cannot bear.
class EngineThread {
 public:
  /// Make it before any other thread.
  EngineThread();
  EngineThread(const EngineThread&) = delete;
  EngineThread& operator=(const EngineThread&) = delete;
  /// Destroys the user's variables.
  ~EngineThread();

  /// Starts a task, once the last one's result is ready. If the engine could not start, the result throws why.
  /// `when_ready` is then called on the engine's thread.
  std::future<void> start(std::function<void(Engine&)> task, std::function<void()> when_ready);

 private:
  void serve();

  sem_t has_task_ = {};
  std::function<void()> task_;  // empty to stop
  std::unique_ptr<Engine> engine_;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace reel::repl::jupyter
