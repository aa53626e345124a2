#include <reel/capi/internal/loans.h>

#include <reel/capi/internal/handles.h>
#include <reel/core/ops/creation.h>

#include <memory>

namespace reel::capi::detail {
namespace {

void end_loan(Storage& storage) noexcept {
  const std::unique_ptr<Loan> loan(static_cast<Loan*>(storage.owner));
  if (loan->release != nullptr) loan->release(loan->context);
}

}  // namespace

reel_tensor* borrow(const void* data, DType dtype, const Shape& shape, const Strides& strides, const Loan& loan) {
  auto kept = std::make_unique<Loan>(loan);
  reel_tensor* const handle = new_handle(from_blob(const_cast<void*>(data), shape, dtype, {.strides = strides}));
  Storage& storage = *handle->value.impl().storage;
  storage.release = end_loan;
  storage.owner = kept.release();
  return handle;
}

bool is_read_only(const Tensor& tensor) {
  const Storage* const storage = tensor.defined() ? tensor.impl().storage : nullptr;
  return storage != nullptr && storage->release == end_loan && static_cast<const Loan*>(storage->owner)->is_read_only;
}

const Tensor& writable(const Tensor& tensor, std::string_view what) {
  if (is_read_only(tensor)) {
    refuse({what, " ", to_string(tensor.shape()), " lies in read-only memory\n  write to a clone instead"},
           REEL_ERROR_READ_ONLY);
  }
  return tensor;  // NOLINT(bugprone-return-const-ref-from-parameter): for use within the expression
}

}  // namespace reel::capi::detail
