// OpenMP's functions. clang-tidy cannot parse g++'s header, and Debian installs LLVM's for only one version at a time.
#pragma once

#if __has_include(<omp.h>)
#include <omp.h>
#else
extern "C" {
int omp_get_max_threads();
int omp_get_num_threads();
int omp_get_thread_num();
int omp_in_parallel();
void omp_set_num_threads(int count);
}
#endif
