// Attention, one head and a few queries at a time. Their weights stay in the cache, so memory grows with the length of
// a sequence and not with its square. With `causal`, keys that the whole block cannot see are skipped.
#include <reel/cpu/float_mode.h>
#include <reel/cpu/gemm.h>
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>

namespace reel::cpu {
namespace {

using simd::kBlockQueries;
using simd::Matrix;

// Heads are dealt into at most so many shares, each with scratch of its own, whatever the number of threads.
constexpr std::int64_t kMostShares = 64;

std::int64_t heads_of(const Call& call) { return call.input(0).size(0) * call.input(0).size(2); }
std::int64_t shares_of(const Call& call) { return std::min(heads_of(call), kMostShares); }

// Two blocks for each share: the weights, and the mask or the gradient.
std::int64_t block_size(const Call& call) { return call.input(1).size(1) * kBlockQueries; }
std::size_t scratch_size(const Call& call) {
  return shares_of(call) * 2 * block_size(call) * size_of(call.input(0).dtype());
}

template <class T>
Matrix<T> transposed(const Matrix<T>& matrix) {
  return {matrix.data, matrix.columns, matrix.rows};
}

template <class T>
class Head {
 public:
  Head(const KernelCall& call, std::int64_t number, T* scratch, const Head* next = nullptr)
      : call_(call),
        next_(next),
        sample_(number / call.input(0).size(2)),
        head_(number % call.input(0).size(2)),
        queries_(call.input(0).size(1)),
        keys_(call.input(1).size(1)),
        width_(call.input(0).size(3)),
        value_width_(call.input(2).size(3)),
        weights_(scratch),
        spare_(scratch + block_size(call)) {}

  void forward() const {
    for (std::int64_t first = 0; first < queries_; first += kBlockQueries) {
      const simd::ScoreBlock<T> block = weigh(first);
      multiply({block.queries, value_width_, block.keys, transposed(by_key(weights_)), input(2), output(0, first)},
               first, {&call_.input(2), &call_.outputs[0]});
    }
  }

  void backward() const {
    for (std::int64_t key = keys_seen(queries_); key < keys_; ++key) {
      std::fill_n(output(1, key).data, width_, 0);
      std::fill_n(output(2, key).data, value_width_, 0);
    }
    // The last block sees the most keys, so it comes first and sets their gradients.
    for (std::int64_t first = (ceil_div(queries_, kBlockQueries) - 1) * kBlockQueries; first >= 0;
         first -= kBlockQueries) {
      const simd::ScoreBlock<T> block = weigh(first);
      const Matrix<const T> grad = input(4, first);
      multiply({block.keys, block.queries, value_width_, input(2), transposed(grad), {spare_, {kBlockQueries}, {1}}},
               first, {&call_.input(2), &call_.input(4)});
      simd::routines<T>().attention_weights_backward(block, spare_);
      multiply({block.queries, width_, block.keys, transposed(by_key(spare_)), input(1), output(0, first)}, first,
               {&call_.outputs[0]});
      const bool adds = first + block.queries < queries_;
      multiply({block.keys, width_, block.queries, by_key(spare_), input(0, first), output(1), {}, false, adds}, first,
               {&call_.outputs[1]});
      multiply({block.keys, value_width_, block.queries, by_key(weights_), grad, output(2), {}, false, adds}, first,
               {&call_.outputs[2]});
    }
  }

 private:
  // Meanwhile it fetches a block of the next head's rows in some tensors, which lie too far apart for the processor to
  // foresee.
  void multiply(simd::Product<T> product, std::int64_t first, std::initializer_list<const Tensor*> tensors) const {
    simd::Stretches<T> wanted[simd::kMostWanted];
    std::size_t count = 0;
    for (const Tensor* x : tensors) {
      const Dim* sizes = x->shape().begin();
      if (next_ == nullptr || first >= sizes[1].code() || x->strides().begin()[3] != 1) continue;
      const Matrix<const T> rows = next_->rows_of<const T>(*x, first);
      wanted[count++] = {rows.data, std::min(kBlockQueries, sizes[1].code() - first), sizes[3].code(),
                         rows.rows.stride};
    }
    product.wanted = {wanted, count};
    simd::routines<T>().multiply(product);
  }

  static Matrix<const T> by_key(const T* block) { return {block, {kBlockQueries}, {1}}; }

  // This head's [length, features], from a position on.
  template <class U>
  Matrix<U> rows_of(const Tensor& x, std::int64_t first) const {
    const std::int64_t* strides = x.strides().begin();
    return {data_of<T>(x) + sample_ * strides[0] + first * strides[1] + head_ * strides[2], {strides[1]}, {strides[3]}};
  }
  Matrix<const T> input(int i, std::int64_t first = 0) const { return rows_of<const T>(call_.input(i), first); }
  Matrix<T> output(int i, std::int64_t first = 0) const { return rows_of<T>(call_.outputs[i], first); }

  // By so many of the first queries.
  std::int64_t keys_seen(std::int64_t queries) const {
    return call_.attrs[1].flag() || queries == 0 ? std::min(keys_, queries) : keys_;
  }

  simd::ScoreBlock<T> weigh(std::int64_t first) const {
    const bool causal = call_.attrs[1].flag();
    const std::int64_t queries = std::min(kBlockQueries, queries_ - first);
    const std::int64_t keys = keys_seen(first + queries);
    multiply({keys, queries, width_, input(1), transposed(input(0, first)), {weights_, {kBlockQueries}, {1}}}, first,
             {&call_.input(0), &call_.input(1)});
    const Tensor& mask = call_.input(3);
    if (mask.defined()) {
      const std::int64_t* strides = mask.strides().begin();
      const T* row = data_of<T>(mask) + sample_ * strides[0] + head_ * strides[1] + first * strides[2];
      for (std::int64_t query = 0; query < queries; ++query, row += strides[2]) {
        for (std::int64_t key = 0; key < keys; ++key) spare_[key * kBlockQueries + query] = row[key * strides[3]];
      }
    }
    const simd::ScoreBlock<T> block{.scores = weights_,
                                    .mask = mask.defined() ? spare_ : nullptr,
                                    .keys = keys,
                                    .queries = queries,
                                    .diagonal = causal ? first : keys,
                                    .scale = static_cast<T>(call_.attrs[0].real())};
    simd::routines<T>().attention_weights(block);
    return block;
  }

  const KernelCall& call_;
  const Head* next_;
  std::int64_t sample_;
  std::int64_t head_;
  std::int64_t queries_;
  std::int64_t keys_;
  std::int64_t width_;
  std::int64_t value_width_;
  T* weights_;
  T* spare_;
};

template <class T, void (Head<T>::*Pass)() const>
void for_each_head(const KernelCall& call) {
  const std::int64_t heads = heads_of(call);
  const std::int64_t shares = shares_of(call);
  const std::int64_t work = call.input(0).numel() / shares * call.input(1).size(1);
  const FlushDenormals flush;
  parallel_for(shares, ceil_div(kProductGrain, 2 * work + 1), [&](std::int64_t begin, std::int64_t end) {
    T* scratch = static_cast<T*>(call.scratch) + begin * 2 * block_size(call);
    const std::int64_t stop = end * heads / shares;
    for (std::int64_t head = begin * heads / shares; head < stop; ++head) {
      const Head<T> next(call, head + 1, scratch);
      (Head<T>(call, head, scratch, head + 1 < stop ? &next : nullptr).*Pass)();
    }
  });
}

}  // namespace

void register_attention() {
  const auto add = [](const char* op, KernelFunction run) {
    add_kernel(op, {.run = run, .scratch = scratch_size, .widen_half = true});
  };
  add("attention",
      by_precision<for_each_head<float, &Head<float>::forward>, for_each_head<double, &Head<double>::forward>>);
  add("attention_backward",
      by_precision<for_each_head<float, &Head<float>::backward>, for_each_head<double, &Head<double>::backward>>);
}

}  // namespace reel::cpu
