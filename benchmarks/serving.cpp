// infer_mlp as a service: the latency of single calls, and the throughput of two threads on one session against one's.
// Prints "NAME VALUE" lines, with times in microseconds.
#include <reel/reel.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <latch>
#include <numeric>
#include <thread>
#include <vector>

using namespace reel;
using Clock = std::chrono::steady_clock;

namespace {

// A client has its own input and output.
std::function<void()> client_of(const graph::Session& session) {
  const TensorDict inputs{{"input", rand({1, 784})}};
  return [&session, inputs, outputs = session.run(inputs)] { session.run(inputs, outputs); };
}

void print_latency(const char* name, const std::function<void()>& call) {
  std::vector<double> times(200000);
  for (int i = 0; i < 1000; ++i) call();
  for (double& time : times) {
    const auto start = Clock::now();
    call();
    time = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
  std::ranges::sort(times);
  for (const double percent : {50.0, 99.0, 99.9})
    std::printf("%s_p%g %.3f\n", name, percent, times[static_cast<std::size_t>(percent / 100 * times.size())]);
}

double calls_per_second(const graph::Session& session, int threads) {
  constexpr std::chrono::duration<double> kSpan(0.2);
  std::vector<double> counts(threads);
  std::latch ready(threads);
  std::vector<std::thread> clients;
  clients.reserve(threads);
  for (double& count : counts) {
    clients.emplace_back([&] {
      const std::function<void()> call = client_of(session);
      ready.arrive_and_wait();
      long calls = 0;
      for (const auto start = Clock::now(); Clock::now() - start < kSpan; ++calls) call();
      count = static_cast<double>(calls);
    });
  }
  for (std::thread& client : clients) client.join();
  return std::accumulate(counts.begin(), counts.end(), 0.0) / kSpan.count();
}

}  // namespace

int main() try {
  set_num_threads(1);
  nn::Sequential model{nn::Dense(128), nn::ReLU(), nn::Dense(10)};
  model.build({1, 784});
  const graph::Session session(nn::trace(model));

  print_latency("session", client_of(session));
  const NoGrad no_grad;
  print_latency("eager", [&, x = rand({1, 784})] { model(x); });

  std::vector<double> ratios(9);
  for (double& ratio : ratios) {
    const double alone = calls_per_second(session, 1);
    ratio = calls_per_second(session, 2) / alone;
  }
  std::ranges::sort(ratios);
  std::printf("two_threads %.3f\n", ratios[ratios.size() / 2]);
  return 0;
} catch (const Error& error) {
  std::fprintf(stderr, "serving: %s\n", error.what());
  return 1;
}
