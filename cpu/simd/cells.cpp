// One step of a recurrent cell for one sample, and its gradient. core/internal/cell.h gives the order of the blocks.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/cells.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

using reel::detail::Cell;

// The same few units in each block of a row.
template <class T>
struct Blocks {
  std::int64_t units;
  std::int64_t first;
  std::int64_t length;

  HWY_INLINE Vector<T> get(const T* row, int block) const { return load(row + block * units + first, length); }
  HWY_INLINE Vector<T> put(T* row, int block, Vector<T> value) const {
    store(value, row + block * units + first, length);
    return value;
  }
};

// The gates come first and the state in a second pass, since one long chain of exponentials would leave the
// processor waiting.
template <class T>
void advance(const CellStep<T>& given) {
  const CellStep<T> step = given;
  const std::int64_t units = step.units;
  T* const saved = step.saved;
  const auto activate = [&](int first, int count, const auto& function) REEL_LAMBDA {
    T* const out = saved + (state_blocks(step.cell) + first) * units;
    for_each_vector<T>(count * units, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
      const Blocks<T> at{units, i, length};
      at.put(out, 0, function(Add(at.get(step.input, first), at.get(step.product, first))));
    });
  };
  const auto squash = [](Vector<T> x) REEL_LAMBDA { return sigmoid(x); };
  if (step.cell >= Cell::gru) activate(0, 2, squash);
  if (step.cell == Cell::lstm) activate(3, 1, squash);
  if (step.cell == Cell::relu) activate(0, 1, [](Vector<T> x) REEL_LAMBDA { return relu(x); });
  if (step.cell == Cell::tanh || step.cell == Cell::lstm)
    activate(step.cell == Cell::lstm ? 2 : 0, 1, [](Vector<T> x) REEL_LAMBDA { return tanh(x); });

  for_each_vector<T>(units, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    const Blocks<T> at{units, i, length};
    const Vector<T> hidden = at.put(saved, 0, at.get(step.state, 0));
    Vector<T> next = at.get(saved, 1);
    if (step.cell == Cell::lstm) {
      const Vector<T> earlier = at.put(saved, 1, at.get(step.state, 1));
      const Vector<T> memory = MulAdd(at.get(saved, 3), earlier, Mul(at.get(saved, 2), at.get(saved, 4)));
      next = Mul(at.get(saved, 5), at.put(saved, 6, tanh(at.put(step.state, 1, memory))));
    } else if (step.cell == Cell::gru) {
      const Vector<T> share = at.put(saved, 4, at.get(step.product, 2));
      const Vector<T> fresh = at.put(saved, 3, tanh(MulAdd(at.get(saved, 1), share, at.get(step.input, 2))));
      next = MulAdd(at.get(saved, 2), Sub(hidden, fresh), fresh);
    }
    at.put(step.output, 0, at.put(step.state, 0, next));
  });
}

template <class T>
void retreat(const CellGradient<T>& given) {
  const CellGradient<T> step = given;
  const Vector<T> zero = Zero(Tag<T>());
  const Vector<T> one = Set(Tag<T>(), 1);
  for_each_vector<T>(step.units, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    const Blocks<T> at{step.units, i, length};
    const auto saved = [&](int block) REEL_LAMBDA { return at.get(step.saved, block); };
    const auto before_sigmoid = [&](Vector<T> grad, int block)
                                    REEL_LAMBDA { return Mul(Mul(grad, saved(block)), Sub(one, saved(block))); };
    const auto before_tanh = [&](Vector<T> grad, int block)
                                 REEL_LAMBDA { return Mul(grad, NegMulAdd(saved(block), saved(block), one)); };
    const auto set_gate = [&](int block, Vector<T> grad)
                              REEL_LAMBDA { at.put(step.product, block, at.put(step.input, block, grad)); };
    const Vector<T> grad = Add(at.get(step.state, 0), step.output != nullptr ? at.get(step.output, 0) : zero);
    Vector<T> direct = zero;
    if (step.cell == Cell::lstm) {
      const Vector<T> memory = Add(at.get(step.state, 1), before_tanh(Mul(grad, saved(5)), 6));
      set_gate(0, before_sigmoid(Mul(memory, saved(4)), 2));
      set_gate(1, before_sigmoid(Mul(memory, saved(1)), 3));
      set_gate(2, before_tanh(Mul(memory, saved(2)), 4));
      set_gate(3, before_sigmoid(Mul(grad, saved(6)), 5));
      at.put(step.state, 1, Mul(memory, saved(3)));
    } else if (step.cell == Cell::gru) {
      const Vector<T> fresh = at.put(step.input, 2, before_tanh(Mul(grad, Sub(one, saved(2))), 3));
      set_gate(0, before_sigmoid(Mul(fresh, saved(4)), 1));
      set_gate(1, before_sigmoid(Mul(grad, Sub(saved(0), saved(3))), 2));
      at.put(step.product, 2, Mul(fresh, saved(1)));
      direct = Mul(grad, saved(2));
    } else {
      set_gate(0, step.cell == Cell::tanh ? before_tanh(grad, 1) : IfThenZeroElse(Le(saved(1), zero), grad));
    }
    at.put(step.state, 0, direct);
  });
}

template <class T>
void fill_for(Routines<T>& routines) {
  routines.cell = advance<T>;
  routines.cell_backward = retreat<T>;
}

void fill(Table& table) {
  fill_for(table.float32);
  fill_for(table.float64);
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_cells(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
