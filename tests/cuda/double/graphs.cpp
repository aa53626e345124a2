// Stream capture and graphs. What a stream is given while it is captured runs each time that the graph is launched.
#include <utility>

#include "tests/cuda/double/machine.h"

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names

struct CUgraph_st {
  CUcontext context = nullptr;
  std::deque<std::function<void()>> work;
};

struct CUgraphExec_st : CUgraph_st {};

using namespace reel::test::fake;

namespace {

thread_local bool capturing = false;

CUresult destroy(const auto* graph) {
  delete graph;
  --controls().graphs;
  return CUDA_SUCCESS;
}

}  // namespace

bool reel::test::fake::is_capturing() { return capturing; }

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  {
    ENTER(CUresult);
    if (!is_current(stream)) return CUDA_ERROR_INVALID_CONTEXT;
    require(!capturing && stream->work.empty(), "a capture has a stream to itself");
    require(mode != CU_STREAM_CAPTURE_MODE_GLOBAL && !stream->blocks, "a capture lets other threads go on");
    stream->capturer = std::this_thread::get_id();
    capturing = true;
  }
  if (controls().during_capture != nullptr) controls().during_capture();
  return CUDA_SUCCESS;
}

// The capture ends even if this fails.
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const std::scoped_lock lock(mutex());
  if (stream->capturer != std::this_thread::get_id()) return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  stream->capturer = {};
  capturing = false;
  auto work = std::exchange(stream->work, {});
  *graph = nullptr;
  if (const int injected = enter(__func__)) return static_cast<CUresult>(injected);
  *graph = new CUgraph_st{stream->context, std::move(work)};
  ++controls().graphs;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long flags) {
  ENTER(CUresult);
  if (graph->context != current_context() || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  *ready = new CUgraphExec_st{*graph};
  ++controls().graphs;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  ENTER(CUresult);
  if (!is_current(stream) || graph->context != stream->context) return CUDA_ERROR_INVALID_CONTEXT;
  stream->work.insert(stream->work.end(), graph->work.begin(), graph->work.end());
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  ENTER(CUresult);
  return destroy(graph);
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
  ENTER(CUresult);
  return destroy(graph);
}

// NOLINTEND(readability-identifier-naming)
