#include <reel/cuda/launch_graph.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>

#include <algorithm>

namespace reel::cuda {
namespace {

// So few launches do not repay a graph. They are mostly the copies of a batch into a plan's memory, which would need
// one for each address that they read.
constexpr std::size_t kMostWithoutGraph = 2;

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

// The first launch queues the work piece by piece. That lets the libraries load code and set up what they must not
// during a capture, and spares a list that runs only once the cost of a graph. The second launch makes the graph.
class LaunchGraph final : public LaunchList {
 public:
  LaunchGraph(const Stream& stream, std::mutex& libraries, std::vector<gpu::Launch> launches)
      : stream_(stream), libraries_(libraries), launches_(std::move(launches)) {}

  LaunchGraph(const LaunchGraph&) = delete;
  LaunchGraph& operator=(const LaunchGraph&) = delete;

  ~LaunchGraph() override {
    try {
      const Current current(stream_);
      // The driver keeps a graph until it has run, but a library's plan may own the code of a queued kernel.
      if (std::ranges::count(launches_, nullptr, &gpu::Launch::kernel) != 0) stream_.synchronize();
      graph_.reset();
      launches_.clear();
    } catch (const Error& error) {
      logging::debug(error.what());  // as in Runtime::free
    }
  }

  void launch() override {
    const Current current(stream_);
    if (runs_ == 1 && launches_.size() > kMostWithoutGraph) try_to_capture();
    if (graph_ != nullptr) {
      check(driver().cuGraphLaunch(graph_.get(), stream_.get()), "launch a graph");
    } else {
      const std::scoped_lock lock(libraries_);
      queue_on(stream_.get());
    }
    ++runs_;
  }

 private:
  void queue_on(CUstream stream) const {
    for (const gpu::Launch& each : launches_) {
      if (each.kernel != nullptr) {
        launch_kernel(stream, each.kernel, each.grid, each.parameters);
      } else {
        each.library_call(stream);
      }
    }
  }

  // A stream of its own keeps other threads' work out of the graph, and lets them wait for the shared one. It must not
  // block, or their use of the default stream would fail meanwhile. They stay out of the libraries to the end, since a
  // library may draw streams of its own into the capture.
  Owned<CUgraph> capture() const {
    CUstream raw = nullptr;
    check(driver().cuStreamCreate(&raw, CU_STREAM_NON_BLOCKING), "make a stream");
    const Owned<CUstream> stream(raw, driver().cuStreamDestroy);
    const std::scoped_lock lock(libraries_);
    check(driver().cuStreamBeginCapture(raw, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "begin a capture");
    CUgraph graph = nullptr;
    try {
      queue_on(raw);
    } catch (...) {
      if (driver().cuStreamEndCapture(raw, &graph) == CUDA_SUCCESS) driver().cuGraphDestroy(graph);
      throw;
    }
    check(driver().cuStreamEndCapture(raw, &graph), "end a capture");
    return {graph, driver().cuGraphDestroy};
  }

  void try_to_capture() {
    try {
      CUgraphExec ready = nullptr;
      check(driver().cuGraphInstantiateWithFlags(&ready, capture().get(), 0), "instantiate a graph");
      graph_.reset(ready);
      logging::debug(message("cuda: made a graph of ", launches_.size(), " launches"));
    } catch (const Error& error) {
      logging::warn(message("a plan will launch its kernels one by one, and not as a CUDA graph: ", error.what()));
    }
  }

  const Stream& stream_;
  std::mutex& libraries_;
  std::vector<gpu::Launch> launches_;
  Owned<CUgraphExec> graph_{nullptr, driver().cuGraphExecDestroy};
  std::int64_t runs_ = 0;
};

}  // namespace

std::unique_ptr<LaunchList> make_launch_graph(const Stream& stream, std::mutex& libraries,
                                              std::vector<gpu::Launch> launches) {
  return std::make_unique<LaunchGraph>(stream, libraries, std::move(launches));
}

}  // namespace reel::cuda
