// Kernels really run. The real NVRTC compiles each source, and the host's compiler then compiles it again, into the
// shared library that is handed out in place of machine code. A block's threads take turns between its barriers.
#include <nvrtc.h>
#include <reel/core/internal/half.h>
#include <spawn.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <csetjmp>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/cuda/double/machine.h"
#include "tests/cuda/double/module.h"

using namespace reel::test::fake;
using reel::fake_kernel::Entry;
using reel::fake_kernel::Thread;
using reel::fake_kernel::Triple;

// NOLINTBEGIN(readability-identifier-naming): cuda.h declares these
struct CUfunc_st {
  CUcontext context = nullptr;
  Thread* thread = nullptr;
  const Entry* entry = nullptr;
};

struct CUmod_st {
  CUcontext context = nullptr;
  void* library = nullptr;
  std::map<std::string, CUfunc_st> functions = {};
};
// NOLINTEND(readability-identifier-naming)

namespace {

namespace fs = std::filesystem;

std::string read_file(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  return bytes.str();
}

// An image is this line, its size and a shared library. One from other headers, left in a cache, is refused.
const std::string& signature() {
  static const std::string line = "test double " +
                                  std::to_string(std::hash<std::string>()(read_file(DOUBLE_SOURCE_DIR "/dialect.inc") +
                                                                          read_file(DOUBLE_SOURCE_DIR "/module.h"))) +
                                  "\n";
  return line;
}

void replace(std::string& text, const std::string& part, const std::string& by) {
  if (const std::size_t at = text.find(part); at != std::string::npos) text.replace(at, part.size(), by);
}

std::string compile_for_host(std::string source, const std::string& ptx) {
  replace(source, R"(asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits)))", "x = fake_thread.from_float16(bits)");
  replace(source, R"(asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)))", "bits = fake_thread.to_float16(x)");
  const std::string mark = ".entry ";
  for (std::size_t at = ptx.find(mark); at != std::string::npos; at = ptx.find(mark, at)) {
    at += mark.size();
    source += "\nENTRY(" + ptx.substr(at, ptx.find('(', at) - at) + ")";
  }

  std::string folder = fs::temp_directory_path() / "reel-kernel-XXXXXX";
  require(mkdtemp(folder.data()) != nullptr, "the host has a folder for temporary files");
  const std::string input = folder + "/kernel.cpp";
  const std::string output = folder + "/kernel.so";
  std::ofstream(input) << source << '\n';
  // A GPU faults on a misaligned access, and its integers wrap around.
  const std::array command = {DOUBLE_COMPILER,
                              "-std=c++14",
                              "-O1",
                              "-w",
                              "-shared",
                              "-fPIC",
                              "-fvisibility-inlines-hidden",
                              "-fwrapv",
                              "-fno-strict-aliasing",
                              "-fsanitize=alignment,bounds",
                              "-fsanitize-undefined-trap-on-error",
                              "-include",
                              DOUBLE_SOURCE_DIR "/dialect.inc",
                              input.c_str(),
                              "-o",
                              output.c_str(),
                              static_cast<const char*>(nullptr)};
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, command[0], nullptr, nullptr, const_cast<char**>(command.data()), environ) == 0) {
    waitpid(child, &status, 0);
  }
  require(status == 0, "a kernel uses no more of CUDA than dialect.inc has");
  const std::string library = read_file(output);
  fs::remove_all(folder);
  return signature() + std::to_string(library.size()) + "\n" + library;
}

struct Program {
  std::string source;
  std::string image = {};
};
std::map<nvrtcProgram, Program> programs;

// A thread of a block, on a stack of its own. These switch with _longjmp, as swapcontext asks the system each time.
struct Fiber {
  std::jmp_buf place = {};
  std::vector<char> stack;
  bool is_finished = true;
};

struct Scheduler {
  std::jmp_buf place = {};
  std::array<Fiber, 1024> fibers;
  Fiber* running = nullptr;
  const Entry* entry = nullptr;
  void** values = nullptr;
} scheduler;

[[gnu::noinline]] void switch_to(std::jmp_buf to, std::jmp_buf from) {
  if (_setjmp(from) == 0) _longjmp(to, 1);
}

void barrier() {
  require(scheduler.running != nullptr, "all of a block's threads reach each barrier");
  switch_to(scheduler.place, scheduler.running->place);
}

void serve() {
  for (;;) {
    scheduler.entry->call(scheduler.values);
    scheduler.running->is_finished = true;
    barrier();
  }
}

[[gnu::noinline]] void start(Fiber& fiber) {
  fiber.stack.resize(64 << 10);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_flags = 0, .ss_size = fiber.stack.size()};
  makecontext(&context, serve, 0);
  if (_setjmp(scheduler.place) == 0) setcontext(&context);
}

// Runs a thread up to its next barrier, and returns whether it has finished instead.
bool resume(Fiber& fiber) {
  scheduler.running = &fiber;
  fiber.is_finished = false;
  if (fiber.stack.empty()) {
    start(fiber);
  } else {
    switch_to(fiber.place, scheduler.place);
  }
  scheduler.running = nullptr;
  return fiber.is_finished;
}

Triple position(std::uint64_t i, Triple size) {
  return {static_cast<unsigned>(i % size.x), static_cast<unsigned>(i / size.x % size.y),
          static_cast<unsigned>(i / size.x / size.y)};
}
std::uint64_t count_of(Triple size) { return std::uint64_t{size.x} * size.y * size.z; }

void run_block(Thread& thread, const std::vector<Triple>& indices) {
  for (bool first_turn = true, finished = false; !finished; first_turn = false) {
    thread.index = indices[0];
    finished = resume(scheduler.fibers[0]);
    for (std::size_t i = 1; i < indices.size(); ++i) {
      thread.index = indices[i];
      if (first_turn && finished) {
        scheduler.entry->call(scheduler.values);  // no barrier, so no stack of its own
      } else {
        require(resume(scheduler.fibers[i]) == finished, "all of a block's threads reach each barrier");
      }
    }
  }
}

using Values = std::vector<std::vector<char>>;

void run_grid(const CUfunc_st& function, Triple grid, Triple block, Values values) {
  std::vector<void*> pointers;
  for (std::size_t i = 0; i < values.size(); ++i) {
    pointers.push_back(values[i].data());
    if (function.entry->sizes[i] >= 0) continue;
    void*& address = *static_cast<void**>(pointers.back());
    if (address != nullptr) address = resolve(function.context, address, 0);
  }
  scheduler.entry = function.entry;
  scheduler.values = pointers.data();
  std::vector<Triple> indices(count_of(block));
  for (std::size_t i = 0; i < indices.size(); ++i) indices[i] = position(i, block);

  using reel::detail::Float16;
  Thread& thread = *function.thread;
  thread = {{},
            {},
            block,
            grid,
            barrier,
            [](unsigned short bits) { return static_cast<float>(std::bit_cast<Float16>(bits)); },
            [](float x) { return Float16(x).bits; }};
  for (std::uint64_t i = 0; i < count_of(grid); ++i) {
    thread.block = position(i, grid);
    run_block(thread, indices);
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int count,
                               const char* const* headers, const char* const* names) {
  ENTER(nvrtcResult);
  const nvrtcResult status = REAL(nvrtcCreateProgram)(program, source, name, count, headers, names);
  if (status == NVRTC_SUCCESS) programs.insert_or_assign(*program, Program{source});
  return status;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  ENTER(nvrtcResult);
  if (const nvrtcResult status = nvrtcGetPTXSize(program, size)) return status;
  std::string ptx(*size, '\0');
  if (const nvrtcResult status = nvrtcGetPTX(program, ptx.data())) return status;
  Program& known = programs.at(program);
  known.image = compile_for_host(known.source, ptx);
  *size = known.image.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  ENTER(nvrtcResult);
  programs.extract(program).mapped().image.copy(image, std::string::npos);
  return NVRTC_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  ENTER(CUresult);
  if (current_context() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  const char* text = static_cast<const char*>(image);
  if (std::strncmp(text, signature().c_str(), signature().size()) != 0) return CUDA_ERROR_INVALID_IMAGE;
  char* end = nullptr;
  const long size = std::strtol(text + signature().size(), &end, 10);

  // The loader tells libraries apart by name, so each has a number of its own.
  static auto& modules = *new std::deque<CUmod_st>;
  std::string path = fs::temp_directory_path() / ("reel-module-" + std::to_string(modules.size()) + "-XXXXXX");
  const int file = mkstemp(path.data());
  require(file >= 0 && write(file, end + 1, size) == size && close(file) == 0, "the host has room");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  fs::remove(path);
  require(library != nullptr, "an image is whole");
  *module = &modules.emplace_back(CUmod_st{current_context(), library});
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  ENTER(CUresult);
  if (module->context != current_context()) return CUDA_ERROR_INVALID_CONTEXT;
  const auto* entry = static_cast<const Entry*>(dlsym(module->library, (std::string(name) + "_entry").c_str()));
  if (entry == nullptr) return CUDA_ERROR_NOT_FOUND;
  *function = &(
      module->functions[name] = {module->context, static_cast<Thread*>(dlsym(module->library, "fake_thread")), entry});
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** parameters,
                        void** extra) {
  ENTER(CUresult);
  if (!is_current(stream) || function->context != stream->context) return CUDA_ERROR_INVALID_HANDLE;
  const Triple grid{grid_x, grid_y, grid_z};
  const Triple block{block_x, block_y, block_z};
  if (count_of(grid) == 0 || grid_x > 0x7fffffff || grid_y > 65535 || grid_z > 65535 || count_of(block) == 0 ||
      count_of(block) > 1024 || block_z > 64 || shared_bytes != 0 || extra != nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  Values values;
  for (int i = 0; i < function->entry->count; ++i) {
    const int size = function->entry->sizes[i];
    const char* value = static_cast<const char*>(parameters[i]);
    values.emplace_back(value, value + (size < 0 ? sizeof(void*) : size));
  }
  stream->work.emplace_back([=] { run_grid(*function, grid, block, values); });
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-identifier-naming)
