#include <reel/ml/internal/samples.h>

#include <reel/core/core.h>

namespace reel::ml::detail {

Tensor samples_to_fit(const std::string& who, const Tensor& x, std::int64_t least) {
  if (x.ndim() != 2 || x.size(0) < least || x.size(1) == 0) {
    throw ShapeError(who + ": needs [samples, features] with at least " + std::to_string(least) +
                     " samples and one feature, but got " + to_string(x.shape()));
  }
  Tensor samples = x.detach().to(x.dtype() == float64 ? float64 : float32);
  const Tensor is_sound = all(isfinite(samples), 1);
  if (!all(is_sound).item<bool>()) {
    throw ValueError(who + ": sample " + std::to_string(argmin(is_sound.to(int64)).item<std::int64_t>()) +
                     " has NaN or an infinity; drop it, or fill in its values");
  }
  return samples;
}

Tensor samples_to_use(const std::string& who, const Tensor& x, Dim columns, DType dtype) {
  if (x.ndim() != 2 || x.shape()[1] != columns)
    throw ShapeError(who + ": needs [samples, " + to_string(columns) + "], but got " + to_string(x.shape()));
  return x.to(dtype);
}

const Tensor& fitted(const std::string& who, const Tensor& learnt) {
  if (!learnt.defined()) throw ValueError(who + ": has not been fitted; call fit first");
  return learnt;  // NOLINT(bugprone-return-const-ref-from-parameter): always a member
}

}  // namespace reel::ml::detail
