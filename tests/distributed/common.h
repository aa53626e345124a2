// Every rank runs each test. It trains one model alone and another together with the others, and compares the two.
#pragma once

#include <reel/core/core.h>
#include <reel/distributed/distributed.h>
#include <reel/nn/nn.h>
#include <reel/optim/optim.h>

#include "tests/support/checks.h"

namespace reel::test {

/// Failures must be heard from every rank.
inline const distributed::Options kAloud{.quiet = false};
/// Makes some buckets of one gradient and some of several.
inline const distributed::Options kSmallBuckets{.bucket_bytes = 200, .quiet = false};

inline nn::Sequential classifier() { return {nn::Dense(16), nn::Tanh(), nn::Dense(3)}; }

/// Chooses a branch for each sample by its data, so a rank may not use one at all. No rank uses the third.
struct Routed : nn::Layer {
  nn::Dense& usual = add("usual", nn::Dense(3));
  nn::Dense& rare = add("rare", nn::Dense(3));
  nn::Dense& never = add("never", nn::Dense(3));

  Routed() {
    for (nn::Dense* branch : {&usual, &rare, &never}) branch->build({1, 4});
  }
  Tensor forward(const Tensor& x) override {
    const Tensor is_rare = x.narrow(1, 0, 1) > 1;
    return any(is_rare).item<bool>() ? where(is_rare, rare(x), usual(x)) : usual(x);
  }
};

/// The same on every rank.
inline void expect_everywhere(const Tensor& own, const std::string& name) {
  const Tensor leading = own.detach().clone();
  distributed::broadcast(leading);
  EXPECT_TRUE(identical(own.detach(), leading)) << name;
}

inline void expect_same_weights(const nn::Layer& together, const nn::Layer& alone) {
  const TensorDict wanted = alone.state_dict();
  for (const auto& [name, weight] : together.state_dict()) {
    EXPECT_TRUE(near(weight, wanted.at(name), 0, 1e-5)) << name;
    expect_everywhere(weight, name);
  }
}

/// The path of rank 0's folder.
inline std::string shared_path(const TemporaryFolder& own) {
  std::vector<std::uint8_t> letters(own.path().begin(), own.path().end());
  letters.resize(4096);
  const Tensor sent = tensor(letters);
  distributed::broadcast(sent);
  return reinterpret_cast<const char*>(sent.data<std::uint8_t>());
}

/// Seeds the generator as for the lone model on rank 0, and otherwise on the others, which `distribute` must mend.
inline void seed_by_rank() { manual_seed(1 + distributed::rank()); }

}  // namespace reel::test
