// libtorch, set up as an expert would for speed.
#pragma once

#include <ATen/Version.h>
#include <malloc.h>
#include <torch/torch.h>

#include <string>

namespace peer {

inline void set_up(int threads) {
  at::globalContext().setFlushDenormal(true);  // before the pool starts, so that workers inherit it
  mallopt(M_MMAP_MAX, 0);                      // reuse large buffers instead of faulting them in again
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  torch::set_num_threads(threads);
}

inline std::string describe() {
  return "libtorch " TORCH_VERSION ": " + at::get_cpu_capability() + (at::hasMKL() ? ", MKL" : "") +
         (at::hasMKLDNN() ? ", oneDNN" : "") + ", threads: " + std::to_string(torch::get_num_threads());
}

}  // namespace peer
