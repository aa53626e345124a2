// A whole program for test_jobs.py. It trains, with one fault on its last rank, and prints its weights.
// Usage: distributed_job CHECKPOINT FAULT
#include <mpi.h>
#include <reel/core/core.h>
#include <reel/distributed/distributed.h>
#include <reel/nn/nn.h>
#include <reel/optim/sgd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <string>

using namespace reel;

namespace {

bool is_faulty() { return distributed::rank() == distributed::world_size() - 1; }

struct Fault : nn::Callback {
  std::string kind;

  void on_batch_end(nn::Training& training, const Tensor& /*loss*/) override {
    if (!is_faulty() || training.updates != 13) return;
    if (kind == "kill") std::raise(SIGKILL);
    if (kind == "freeze") std::raise(SIGSTOP);
    if (kind == "interrupt") std::raise(SIGINT);
    if (kind == "throw" || kind == "own-mpi-throw") throw ValueError("a callback has failed");
    if (kind == "stray") distributed::barrier();
  }
  void on_train_begin(nn::Training& /*training*/) override {
    if (kind == "freeze") distributed::set_timeout(1);
  }
};

// Fails in the middle of backward, when the later layers' sums have started.
struct Trap : nn::Layer {
  bool meets = false;

  Tensor forward(const Tensor& x) override {
    if (meets && x.requires_grad()) {
      x.register_hook([](const Tensor& gradient) { return distributed::all_reduce(gradient); });
    } else if (is_faulty() && x.requires_grad()) {
      x.register_hook([](const Tensor& /*gradient*/) -> Tensor { throw ValueError("a hook has failed"); });
    }
    return x;
  }
};

void train(const std::string& checkpoint, const std::string& kind) {
  const Tensor x = randn({50, 1, 8, 8});
  const Tensor y = randint(3, {50});
  nn::Sequential model{nn::Conv2D(4, 3), nn::Tanh(), nn::Flatten()};
  if (kind.starts_with("backward")) model.add(Trap()).meets = kind == "backward-meets";
  model.add(nn::Dense(kind == "shape" && is_faulty() ? 4 : 300));
  model.add(nn::Tanh());
  model.add(nn::Dense(3));
  distributed::distribute(model, {.bucket_bytes = 1 << 16});
  std::fprintf(stderr, "rank %d: %d threads, in %s\n", distributed::rank(), num_threads(),
               std::filesystem::read_symlink("/proc/self/ns/net").c_str());
  if (kind == "return" && is_faulty()) return;

  Fault fault;
  fault.kind = kind;
  model.compile(optim::SGD({.lr = 0.05, .momentum = 0.5}), nn::CrossEntropy(), {nn::Accuracy()});
  const nn::History history = model.fit(x, y,
                                        {.epochs = 4,
                                         .batch_size = 7,
                                         .callbacks = {fault, nn::Checkpoint(checkpoint, {.every = 5})},
                                         .resume = checkpoint});
  std::printf("\nweights:");
  for (const double loss : history["loss"]) std::printf(" %.9g", loss);
  for (const Tensor& parameter : model.parameters()) {
    for (const float value : parameter.to_vector<float>()) std::printf(" %.9g", value);
  }
  std::printf("\n");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string kind = argv[2];
  if (kind.starts_with("own-mpi")) MPI_Init(&argc, &argv);
  if (kind == "fail-before-mpi") return is_faulty() ? 3 : MPI_Barrier(MPI_COMM_WORLD);
  if (kind == "freeze-at-end") {
    distributed::set_timeout(1);
    return is_faulty() ? std::raise(SIGSTOP) : 0;
  }
  int status = 0;
  try {
    train(argv[1], kind);
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    status = 1;
  }
  if (kind.starts_with("own-mpi") || kind == "own-finalize") MPI_Finalize();
  return status;
}
