#include <reel/repl/internal/runner.h>

#include <reel/core/error.h>
#include <reel/core/interrupt.h>
#include <reel/debug/scope.h>
#include <reel/repl/internal/linker.h>
#include <reel/repl/internal/prelude_text.h>
#include <reel/repl/internal/protocol.h>

#include <cxxabi.h>
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio_ext.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <iostream>
#include <memory>
#include <typeinfo>

namespace reel::repl {
namespace {

using Status = Outcome::Status;

constexpr std::size_t kStackBytes = std::size_t{16} << 20;
constexpr std::size_t kGuardBytes = std::size_t{1} << 20;
constexpr std::size_t kSignalStackBytes = std::size_t{1} << 17;
constexpr std::int64_t kMillisecond = 1'000'000;
// How long the user's own code may run on after Ctrl-C, and any code after a second one.
constexpr std::int64_t kOwnCodeGrace = 200 * kMillisecond;
constexpr std::int64_t kAnyCodeGrace = 1000 * kMillisecond;
constexpr const char* kExitCause = "exit was called";
constexpr int kProbesBeforeAdvice = 2000;
constexpr std::array kCrashSignals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};

int probe_signal() { return SIGRTMIN + 5; }

struct Worker {
  pthread_t thread = {};
  sem_t has_work = {};
  std::function<void()> code;
  Runner::Ending ending;
  std::atomic<bool> is_busy = false;
  std::atomic<bool> is_parked = false;
  const char* stack_top = nullptr;
};

// Signal handlers read all of this.
pid_t own_process = 0;
pthread_t engine_thread;
sem_t news;  // posted when the engine's thread should look again
std::atomic<Worker*> worker = nullptr;
thread_local Worker* this_worker = nullptr;
std::atomic<int> presses = 0;
std::atomic<std::int64_t> second_press_at = 0;
std::atomic<std::int64_t> own_code_seen_at = 0;
std::atomic<const char*> crash = nullptr;
std::terminate_handler usual_terminate = nullptr;
std::atomic<bool> may_exit = false;
char session_handle = 0;

std::int64_t now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time = {};
  clock_gettime(clock, &time);
  return time.tv_sec * 1000 * kMillisecond + time.tv_nsec;
}

// Without the stream, whose lock another thread may hold.
void say(std::string_view text) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

[[noreturn]] void park() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  if (this_worker != nullptr) this_worker->is_parked = true;
  sem_post(&news);
  while (true) pause();
}

// Called on the worker at moments when it is in the user's own code, where it holds none of the libraries' locks.
void park_if_overdue() {
  if (crash != nullptr) park();
  if (std::uncaught_exceptions() > 0 || (presses < 2 && !interrupt_requested())) return;
  const std::int64_t time = now(CLOCK_THREAD_CPUTIME_ID);
  if (own_code_seen_at == 0) own_code_seen_at = time;
  if (time - own_code_seen_at > kOwnCodeGrace) park();
}

void throw_interrupted() {
  withdraw_interrupt();
  throw Interrupted();
}

// Compiled code asks this for the callee of each call that leaves it.
void* checkpoint(void* callee, int may_throw) {
  if (presses.load(std::memory_order_relaxed) == 0 || this_worker == nullptr) return callee;
  park_if_overdue();
  const bool throws = may_throw != 0 && interrupt_requested() && std::uncaught_exceptions() == 0;
  return throws ? reinterpret_cast<void*>(throw_interrupted) : callee;
}

void* thread_variable(const char* name) { return dlsym(RTLD_DEFAULT, name); }

// A program's way out must not take the session with it.
[[noreturn]] void on_exit_call(int status) {
  if (may_exit || getpid() != own_process) std::exit(status);  // NOLINT(concurrency-mt-unsafe): as the user asks
  crash = kExitCause;
  park();
}

// The C library has `atexit` only as a static function.
int at_session_end(void (*function)()) {
  return abi::__cxa_atexit([](void* plain) { reinterpret_cast<void (*)()>(plain)(); },
                           reinterpret_cast<void*>(function), &session_handle);
}

const void* address_of_instruction(const void* context) {
  [[maybe_unused]] const mcontext_t& registers = static_cast<const ucontext_t*>(context)->uc_mcontext;
#if defined(__x86_64__)
  return reinterpret_cast<const void*>(registers.gregs[REG_RIP]);  // NOLINT(performance-no-int-to-ptr)
#elif defined(__aarch64__)
  return reinterpret_cast<const void*>(registers.pc);  // NOLINT(performance-no-int-to-ptr)
#else
  return nullptr;
#endif
}

void on_probe(int /*signal*/, siginfo_t* /*info*/, void* context) {
  if (this_worker == nullptr || !this_worker->is_busy) return;
  if (crash != nullptr || (presses >= 2 && now() - second_press_at > kAnyCodeGrace)) park();
  if (Linker::holds(address_of_instruction(context))) park_if_overdue();
}

void on_interrupt(int /*signal*/, siginfo_t* /*info*/, void* /*context*/) {
  if (presses == 1) second_press_at = now();
  request_interrupt();
  ++presses;
  sem_post(&news);
}

const char* cause_of(int signal, const void* address) {
  if (signal == SIGABRT) return "abort was called";
  if (signal == SIGFPE) return "an integer division by zero, or one that overflows";
  if (signal == SIGILL || signal == SIGTRAP) return "the code reached a point where its behaviour is undefined";
  const auto at = reinterpret_cast<std::uintptr_t>(address);
  if (at < kGuardBytes) return "a null pointer was used";
  const bool is_near_stack = this_worker != nullptr &&
                             reinterpret_cast<std::uintptr_t>(this_worker->stack_top) - at < kStackBytes + kGuardBytes;
  return is_near_stack ? "the stack overflowed, as by endless recursion" : "memory was used that is not there";
}

void on_crash(int signal, siginfo_t* info, void* /*context*/) {
  if (getpid() != own_process || pthread_equal(pthread_self(), engine_thread) != 0) {
    std::signal(signal, SIG_DFL);
    raise(signal);
    return;
  }
  const Worker* present = worker;
  if (present != nullptr && present->is_busy) {
    crash = cause_of(signal, info->si_addr);
  } else {
    say("A background thread has crashed, and was stopped.\n");
  }
  park();
}

// Ctrl-C's exception may meet a `noexcept` function.
void on_terminate() {
  const std::type_info* type = abi::__cxa_current_exception_type();
  if (this_worker != nullptr && type != nullptr && *type == typeid(Interrupted)) park();
  usual_terminate();
}

void handle(int signal, void (*handler)(int, siginfo_t*, void*), int flags) {
  struct sigaction action = {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | flags;
  sigemptyset(&action.sa_mask);
  sigaction(signal, &action, nullptr);
}

std::string name_of_exception() {
  const std::type_info* type = abi::__cxa_current_exception_type();
  if (type == nullptr) return "exception";
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr),
                                                    std::free);
  const std::string text = without_cells(name != nullptr ? name.get() : type->name());
  return text.starts_with("reel::") ? text.substr(std::string_view("reel::").size()) : text;
}

Runner::Ending ending_of(const std::function<void()>& code) {
  try {
    code();
    return {};
  } catch (const Interrupted&) {
    return {Status::interrupted};
  } catch (const std::exception& error) {
    return {Status::exception, name_of_exception(), error.what()};
  } catch (const char* text) {  // NOLINT(misc-throw-by-value-catch-by-reference): the user threw it so
    return {Status::exception, "exception", text != nullptr ? text : ""};
  } catch (const abi::__forced_unwind&) {
    crash = "pthread_exit was called";
    park();
  } catch (...) {
    return {Status::exception, "exception", "a value of type " + name_of_exception() + " was thrown"};
  }
}

// A Profiler that spans several inputs must not count compiling and typing.
void wait_for_work() {
  const debug::Untimed idle;
  while (sem_wait(&this_worker->has_work) != 0) {
  }
}

void* work(void* own) {
  this_worker = static_cast<Worker*>(own);
  this_worker->stack_top = static_cast<const char*>(__builtin_frame_address(0));
  // A stack overflow leaves no room for its handler.
  const std::unique_ptr<char[]> memory = std::make_unique_for_overwrite<char[]>(kSignalStackBytes);
  const stack_t signal_stack = {.ss_sp = memory.get(), .ss_flags = 0, .ss_size = kSignalStackBytes};
  sigaltstack(&signal_stack, nullptr);
  while (true) {
    wait_for_work();
    this_worker->ending = ending_of(this_worker->code);
    this_worker->is_busy = false;
    sem_post(&news);
  }
}

Worker* start_worker() {
  auto started = std::make_unique<Worker>();
  sem_init(&started->has_work, 0, 0);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_attr_setguardsize(&attributes, kGuardBytes);
  const int error = pthread_create(&started->thread, &attributes, work, started.get());
  pthread_attr_destroy(&attributes);
  if (error != 0) throw MemoryError("cannot start a thread for the user's code");
  return started.release();  // a parked thread may need it for ever
}

void wait_for(Worker& running) {
  for (int probes = 0; running.is_busy && !running.is_parked;) {
    if (presses == 0 && crash == nullptr) {
      sem_wait(&news);
      continue;
    }
    pthread_kill(running.thread, probe_signal());
    usleep(1000);
    if (++probes == kProbesBeforeAdvice && presses == 1)
      say("\nWaiting for a call to end. Interrupt again to abandon it.\n");
  }
}

// A parked thread may have been printing.
void give_up_held_locks() {
  for (std::FILE* stream : {stdout, stderr}) {
    if (ftrylockfile(stream) == 0) {
      funlockfile(stream);
    } else {
      __fsetlocking(stream, FSETLOCKING_BYCALLER);
    }
  }
}

}  // namespace

Runner::Runner() {
  own_process = getpid();
  engine_thread = pthread_self();
  sem_init(&news, 0, 0);
  for (const int signal : kCrashSignals) handle(signal, on_crash, 0);
  handle(probe_signal(), on_probe, SA_RESTART);
  usual_terminate = std::set_terminate(on_terminate);
}

Runner::~Runner() {
  listen();
  if (worker != nullptr) run([] { abi::__cxa_finalize(&session_handle); });
  for (const int signal : kCrashSignals) std::signal(signal, SIG_DFL);
  std::signal(SIGINT, SIG_DFL);
  std::set_terminate(usual_terminate);
}

std::map<std::string, void*> Runner::symbols() {
  return {{kCheckpoint, reinterpret_cast<void*>(checkpoint)},
          {kThreadVariable, reinterpret_cast<void*>(thread_variable)},
          {kSessionHandle, &session_handle},
          {"exit", reinterpret_cast<void*>(on_exit_call)},
          {"atexit", reinterpret_cast<void*>(at_session_end)}};
}

// The handler is set each time, since a `fit` that was parked has left its own.
void Runner::listen(bool allows_exit) {
  may_exit = allows_exit;
  handle(SIGINT, on_interrupt, SA_RESTART);
  presses = 0;
  own_code_seen_at = 0;
  withdraw_interrupt();
}

bool Runner::is_interrupted() { return presses > 0; }

Runner::Ending Runner::run(std::function<void()> code) {
  if (worker == nullptr) worker = start_worker();
  Worker& running = *worker;
  running.code = std::move(code);
  running.is_busy = true;
  sem_post(&running.has_work);
  wait_for(running);

  const char* cause = crash.exchange(nullptr);
  Ending ending = running.is_parked ? Ending{Status::interrupted} : running.ending;
  if (cause != nullptr) ending = {Status::crashed, "Crash", cause};
  if (cause == kExitCause) ending = {Status::exception, "Stopped", cause};
  if (running.is_parked || cause != nullptr) give_up_held_locks();
  if (running.is_parked) worker = start_worker();
  withdraw_interrupt();
  std::cout.clear();
  std::cout.flush();
  std::fflush(stdout);
  return ending;
}

}  // namespace reel::repl
