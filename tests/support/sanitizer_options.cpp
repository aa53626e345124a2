// A sanitizer's runtime asks these for its settings. ASAN_OPTIONS and its like come on top.

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

// Tests ask for more memory than there is, and expect a MemoryError.
const char* __asan_default_options() { return "allocator_may_return_null=1"; }
const char* __ubsan_default_options() { return "halt_on_error=1:print_stacktrace=1"; }

// With no GPU, cuDNN's engines fail to make a cuBLAS handle of their own, and cuBLAS does not free what it had begun.
// PoCL keeps its compiler's passes. That hides its buffers too, so it is on Oclgrind that a leak of ours would show.
const char* __lsan_default_suppressions() { return "leak:libcudnn_engines_precompiled.so\nleak:libpocl.so\n"; }

// OpenMP's runtime and OpenBLAS are not instrumented. Archer tells ThreadSanitizer how the former synchronises.
const char* __tsan_default_options() { return "allocator_may_return_null=1:ignore_noninstrumented_modules=1"; }
}
// NOLINTEND(readability-identifier-naming)
