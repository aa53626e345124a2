// Tensors over a caller's memory, and through DLPack.
#include <reel/capi/internal/dlpack.h>

#include <cstring>

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif

#include "tests/capi/helpers.h"

namespace reel::test {
namespace {

namespace dl = capi::detail::dlpack;

#define SAME_PLACE(Ours, ours, Theirs, theirs)                      \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(Ours) == sizeof(Theirs))  // NOLINT(bugprone-macro-parentheses)
#ifdef DLPACK_DLPACK_H_
SAME_PLACE(dl::Array, data, DLTensor, data);
SAME_PLACE(dl::Array, place, DLTensor, device.device_type);
SAME_PLACE(dl::Array, device_index, DLTensor, device.device_id);
SAME_PLACE(dl::Array, ndim, DLTensor, ndim);
SAME_PLACE(dl::Array, element.code, DLTensor, dtype.code);
SAME_PLACE(dl::Array, element.bits, DLTensor, dtype.bits);
SAME_PLACE(dl::Array, element.lanes, DLTensor, dtype.lanes);
SAME_PLACE(dl::Array, shape, DLTensor, shape);
SAME_PLACE(dl::Array, strides, DLTensor, strides);
SAME_PLACE(dl::Array, byte_offset, DLTensor, byte_offset);
SAME_PLACE(dl::Legacy, manager, DLManagedTensor, manager_ctx);
SAME_PLACE(dl::Legacy, deleter, DLManagedTensor, deleter);
static_assert(int(dl::Place::cpu) == kDLCPU && int(dl::Place::cuda_host) == kDLCUDAHost &&
              int(dl::Place::rocm_host) == kDLROCMHost);
static_assert(int(dl::Code::signed_integer) == kDLInt && int(dl::Code::unsigned_integer) == kDLUInt &&
              int(dl::Code::real) == kDLFloat && int(dl::Code::brain_real) == kDLBfloat);
#endif
#ifdef DLPACK_MAJOR_VERSION
SAME_PLACE(dl::Versioned, major, DLManagedTensorVersioned, version.major);
SAME_PLACE(dl::Versioned, minor, DLManagedTensorVersioned, version.minor);
SAME_PLACE(dl::Versioned, manager, DLManagedTensorVersioned, manager_ctx);
SAME_PLACE(dl::Versioned, deleter, DLManagedTensorVersioned, deleter);
SAME_PLACE(dl::Versioned, flags, DLManagedTensorVersioned, flags);
SAME_PLACE(dl::Versioned, array, DLManagedTensorVersioned, dl_tensor);
static_assert(dl::kMajor == DLPACK_MAJOR_VERSION && dl::kReadOnly == DLPACK_FLAG_BITMASK_READ_ONLY &&
              int(dl::Code::boolean) == kDLBool);
#endif

class Tensors : public testing::Test, public Caller {
 protected:
  static void count(void* counter) { ++*static_cast<int*>(counter); }

  reel_status wrap(const void* data, const Ints& shape, const Ints& strides, std::uint32_t flags = 0) {
    return reel_tensor_wrap(data, REEL_FLOAT32, shape.begin(), strides.empty() ? nullptr : strides.begin(),
                            shape.size(), flags, count, &releases, &made);
  }

  // The last five values as a column, as another library would offer them.
  dl::Versioned offer() {
    const auto deleter = [](dl::Versioned* self) { count(self->manager); };
    return {1, 9, &releases, deleter, 0, {values, dl::Place::cpu, 0, 2, {dl::Code::real, 32, 1}, column, nullptr, 4}};
  }
  reel_status take(dl::Versioned& offered) {
    return reel_from_dlpack(reinterpret_cast<DLManagedTensorVersioned*>(&offered), &made);
  }

  float values[6] = {0, 1, 2, 3, 4, 5};
  std::int64_t column[2] = {5, 1};
  int releases = 0;
  reel_tensor* made = nullptr;
};

TEST_F(Tensors, WrappedMemoryIsSharedUntilItsLastViewGoes) {
  ASSERT_TRUE(succeeds(wrap(values + 2, {3, 2}, {-1, 3})));
  const void* data = nullptr;
  std::int64_t strides[2] = {};
  std::size_t ndim = 0;
  std::uint32_t flags = 9;
  std::int32_t read[6] = {};
  ASSERT_TRUE(succeeds(reel_tensor_data(made, &data)) && succeeds(reel_tensor_strides(made, strides, 2, &ndim)) &&
              succeeds(reel_tensor_flags(made, &flags)) && succeeds(reel_tensor_read(made, REEL_INT32, read, 6)));
  EXPECT_EQ(data, values + 2);
  EXPECT_EQ(std::vector(strides, strides + ndim), (std::vector<std::int64_t>{-1, 3}));
  EXPECT_EQ(flags, 0);
  EXPECT_EQ(std::vector(read, read + 6), (std::vector{2, 5, 1, 4, 0, 3}));
  {
    const Tensor view = taken(made).select(1, 1);
    Caller().call("fill_", view, 7);
    EXPECT_EQ(std::vector(values, values + 6), (std::vector<float>{0, 1, 2, 7, 7, 7}));
    EXPECT_EQ(releases, 0);
  }
  EXPECT_EQ(releases, 1);
}

TEST_F(Tensors, RefusedMemoryIsNeverReleased) {
  EXPECT_TRUE(fails(wrap(reinterpret_cast<char*>(values) + 1, {2}, {}), REEL_ERROR_VALUE, {"aligned"}));
  EXPECT_TRUE(fails(wrap(values, {-2}, {}), REEL_ERROR_SHAPE, {"negative"}));
  EXPECT_TRUE(fails(wrap(values, {INT64_MIN}, {}), REEL_ERROR_SHAPE, {"negative"}));
  EXPECT_TRUE(fails(wrap(values, {INT64_MAX, 4}, {}), REEL_ERROR_SHAPE));
  EXPECT_TRUE(fails(wrap(values, {3}, {INT64_MAX}), REEL_ERROR_SHAPE));
  EXPECT_TRUE(fails(wrap(values, {2}, {}, REEL_REQUIRES_GRAD), REEL_ERROR_ARGUMENT, {"flags"}));
  const std::vector<std::int64_t> deep(REEL_MAX_RANK + 1, 1);
  EXPECT_TRUE(fails(reel_tensor_new(values, REEL_FLOAT32, deep.data(), deep.size(), &made), REEL_ERROR_SHAPE));
  EXPECT_EQ(releases, 0);
  ASSERT_TRUE(succeeds(wrap(nullptr, {0, 3}, {})));
  reel_tensor_free(made);
  EXPECT_EQ(releases, 1);
}

TEST_F(Tensors, NewOnesAreCopiesOfEachDType) {
  const std::pair<reel_dtype, DType> dtypes[] = {
      {REEL_BOOL, bool_},        {REEL_UINT8, uint8},     {REEL_INT8, int8},
      {REEL_INT32, int32},       {REEL_INT64, int64},     {REEL_FLOAT16, float16},
      {REEL_BFLOAT16, bfloat16}, {REEL_FLOAT32, float32}, {REEL_FLOAT64, float64}};
  for (const auto& [code, dtype] : dtypes) {
    const Tensor source = arange(5).reshape({5, 1}).to(dtype);
    ASSERT_TRUE(succeeds(reel_tensor_new(source.raw_data(), code, column, 2, &made)));
    reel_dtype found = 0;
    reel_tensor_dtype(made, &found);
    EXPECT_EQ(found, code);
    EXPECT_NE(made->value.raw_data(), source.raw_data());
    EXPECT_TRUE(identical(taken(made), source));
  }
}

TEST_F(Tensors, AnswersNeverOverrunTheirRoom) {
  const reel_tensor* const x = handle(zeros({2, 3}, {.requires_grad = true}));
  std::int64_t sizes[2] = {-5, -5};
  std::size_t size = 0;
  EXPECT_TRUE(fails(reel_tensor_shape(x, sizes, 1, &size), REEL_ERROR_ARGUMENT, {"room for 1"}));
  EXPECT_TRUE(size == 2 && sizes[1] == -5);
  EXPECT_TRUE(succeeds(reel_tensor_shape(x, sizes, 2, &size)) && sizes[0] == 2 && sizes[1] == 3);
  EXPECT_TRUE(fails(reel_tensor_read(x, REEL_FLOAT32, values, 5), REEL_ERROR_SHAPE, {"6 values"}));
  char text[] = "########";
  EXPECT_TRUE(succeeds(reel_tensor_device(x, text, 3, &size)) && size == 3);
  EXPECT_EQ(std::string(text, 4), std::string("cp\0#", 4));
  EXPECT_TRUE(succeeds(reel_tensor_to_string(x, nullptr, 0, &size)) && size == to_string(x->value).size());
  std::uint32_t flags = 0;
  EXPECT_TRUE(succeeds(reel_tensor_flags(x, &flags)) && flags == (REEL_CONTIGUOUS | REEL_REQUIRES_GRAD));
}

TEST_F(Tensors, NothingWritesToReadOnlyMemory) {
  const Tensor whole = read_only(arange(4.0));
  const Tensor view = whole.narrow(0, 1, 2).detach();
  const Tensor pair = ones({2});
  for (const char* op : {"add_", "sub_", "mul_", "div_"}) {
    EXPECT_TRUE(fails(attempt(op, view, pair), REEL_ERROR_READ_ONLY, {op}));
    EXPECT_TRUE(fails(attempt(op, view, 2), REEL_ERROR_READ_ONLY));
  }
  EXPECT_TRUE(fails(attempt("copy_", view, pair), REEL_ERROR_READ_ONLY));
  EXPECT_TRUE(fails(attempt("fill_", view, 2), REEL_ERROR_READ_ONLY));
  EXPECT_TRUE(fails(attempt("zero_", view), REEL_ERROR_READ_ONLY));
  EXPECT_TRUE(fails(attempt("op.next_key", read_only(arange(2))), REEL_ERROR_READ_ONLY));
  EXPECT_TRUE(fails(attempt("batch_norm", ones({3, 2}), pair, view, named("training", true)), REEL_ERROR_READ_ONLY));
  EXPECT_TRUE(succeeds(attempt("batch_norm", ones({3, 2}), view, view)));

  reel_tensor* const x = handle(view);
  void* data = values;
  reel_optimizer* optimizer = nullptr;
  DLManagedTensor* legacy = nullptr;
  EXPECT_TRUE(fails(reel_tensor_mutable_data(x, &data), REEL_ERROR_READ_ONLY));
  EXPECT_TRUE(fails(reel_optimizer_new("SGD", &x, 1, nullptr, 0, &optimizer), REEL_ERROR_READ_ONLY));
  EXPECT_TRUE(fails(reel_to_dlpack_legacy(x, &legacy), REEL_ERROR_READ_ONLY));
  EXPECT_TRUE(succeeds(attempt("zero_", call("clone", view))));
  EXPECT_TRUE(identical(whole, arange(4.0)));
}

TEST_F(Tensors, DLPackComesInWithItsOffsetAndFlags) {
  dl::Versioned offered = offer();
  offered.flags = dl::kReadOnly;
  ASSERT_TRUE(succeeds(take(offered)));
  EXPECT_EQ(made->value.raw_data(), values + 1);
  EXPECT_TRUE(identical(made->value, arange(1.0, 6.0).reshape({5, 1})));

  DLManagedTensorVersioned* lent = nullptr;
  ASSERT_TRUE(succeeds(reel_to_dlpack(made, &lent)));
  reel_tensor_free(made);
  auto* const again = reinterpret_cast<dl::Versioned*>(lent);
  EXPECT_EQ(again->flags, dl::kReadOnly);
  EXPECT_EQ(static_cast<char*>(again->array.data) + again->array.byte_offset, static_cast<void*>(values + 1));
  EXPECT_EQ(releases, 0);
  again->deleter(again);
  EXPECT_EQ(releases, 1);

  offered.deleter = nullptr;
  ASSERT_TRUE(succeeds(take(offered)));
  reel_tensor_free(made);
}

TEST_F(Tensors, DLPackThatIsRefusedStaysTheCallers) {
  using Spoil = void (*)(dl::Versioned&);
  const std::pair<reel_status, Spoil> cases[] = {
      {REEL_ERROR_VERSION, [](dl::Versioned& x) { x.major = 2; }},
      {REEL_ERROR_DEVICE, [](dl::Versioned& x) { x.array.place = dl::Place{2}; }},
      {REEL_ERROR_DTYPE, [](dl::Versioned& x) { x.array.element.lanes = 4; }},
      {REEL_ERROR_DTYPE, [](dl::Versioned& x) { x.array.element = {dl::Code::signed_integer, 16, 1}; }},
      {REEL_ERROR_ARGUMENT, [](dl::Versioned& x) { x.array.ndim = -1; }},
      {REEL_ERROR_SHAPE, [](dl::Versioned& x) { x.array.ndim = 33; }},
      {REEL_ERROR_ARGUMENT, [](dl::Versioned& x) { x.array.shape = nullptr; }},
      {REEL_ERROR_ARGUMENT, [](dl::Versioned& x) { x.array.data = nullptr; }},
      {REEL_ERROR_VALUE, [](dl::Versioned& x) { x.array.byte_offset = 2; }}};
  for (const auto& [status, spoil] : cases) {
    dl::Versioned offered = offer();
    spoil(offered);
    EXPECT_TRUE(fails(take(offered), status));
  }
  EXPECT_EQ(releases, 0);
  DLManagedTensorVersioned* lent = nullptr;
  EXPECT_TRUE(fails(reel_to_dlpack(handle(ones({2}).to("meta")), &lent), REEL_ERROR_NO_DATA));
}

TEST_F(Tensors, EveryDTypeGoesThroughDLPackAndBack) {
  for (const DType dtype : {bool_, uint8, int8, int32, int64, float16, bfloat16, float32, float64}) {
    const Tensor x = arange(6).reshape({2, 3}).to(dtype).transpose();
    DLManagedTensorVersioned* versioned = nullptr;
    DLManagedTensor* legacy = nullptr;
    ASSERT_TRUE(succeeds(reel_to_dlpack(handle(x), &versioned)) && succeeds(reel_from_dlpack(versioned, &made)));
    ASSERT_TRUE(succeeds(reel_to_dlpack_legacy(handle(taken(made)), &legacy)));
    ASSERT_TRUE(succeeds(reel_from_dlpack_legacy(legacy, &made)));
    EXPECT_TRUE(made->value.raw_data() == x.raw_data() && made->value.strides() == x.strides());
    EXPECT_TRUE(identical(taken(made), x));
  }
}

}  // namespace
}  // namespace reel::test
