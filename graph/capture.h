#pragma once

#include <reel/core/op.h>
#include <reel/core/source_line.h>
#include <reel/core/std_handles.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace reel::graph {

namespace detail {
class StepState;

template <class T>
concept TupleOfTensors = requires { std::tuple_size<T>::value; };

template <class>
using TensorArgument = const Tensor&;
}  // namespace detail

/// Options of `capture`.
struct CaptureOptions {
  int max_plans = 8;     ///< How many recordings are kept; the one that was used longest ago goes first.
  bool optimize = true;  ///< False replays the very kernels that were recorded.
};

/// What every captured step has, whatever its function. One thread at a time may use it.
class Step {
 public:
  Step(Step&& other) noexcept;
  Step& operator=(Step&& other) noexcept;
  ~Step();

  /// How many calls have run the function itself, but for those that only confirmed a recording.
  std::int64_t recordings() const;
  /// The kernels of the latest plan, one to a line, and the memory that they work in.
  std::string explain() const;
  /// Forgets all recordings, as is needed after changing a plain variable that the function reads.
  void reset();

 protected:
  using Tensors = std::vector<Tensor>;
  using Invoke = Tensors (*)(Step& self, const Tensors& arguments);

  Step(const CaptureOptions& options, SourceLine where);

  /// The results, which the caller takes out.
  Tensors& call(Inputs arguments, Invoke invoke);
  Tensors& call(const Tensors& arguments, Invoke invoke);

 private:
  Tensors& call(Invoke invoke);

  std::unique_ptr<detail::StepState> state_;
};

/// A function of tensors that is recorded and then replayed: see `capture`.
template <class Function>
class Captured : public Step {
 public:
  Captured(Function function, const CaptureOptions& options, SourceLine where)
      : Step(options, where), function_(std::move(function)) {}

  /// Runs or replays the function, and gives what it returns.
  template <std::derived_from<Tensor>... Arguments>
  auto operator()(const Arguments&... arguments) {
    using Result = std::remove_cvref_t<std::invoke_result_t<Function&, detail::TensorArgument<Arguments>...>>;
    const std::initializer_list<TensorRef> given = {TensorRef(arguments)...};
    return unpack<Result>(call(Inputs(given), [](Step& self, const Tensors& list) {
      return [&]<std::size_t... I>(std::index_sequence<I...>) {
        return static_cast<Captured&>(self).template packed<Result>(list[I]...);
      }(std::index_sequence_for<Arguments...>());
    }));
  }

  /// For a function that takes a vector.
  template <std::same_as<std::vector<Tensor>> List = std::vector<Tensor>>
  auto operator()(const List& arguments) {
    using Result = std::remove_cvref_t<std::invoke_result_t<Function&, const List&>>;
    return unpack<Result>(call(arguments, [](Step& self, const Tensors& list) {
      return static_cast<Captured&>(self).template packed<Result>(list);
    }));
  }

 private:
  template <class Result, class... Arguments>
  Tensors packed(const Arguments&... arguments) {
    if constexpr (std::is_void_v<Result>) {
      function_(arguments...);
      return {};
    } else if constexpr (detail::TupleOfTensors<Result>) {
      return [result = function_(arguments...)]<std::size_t... I>(std::index_sequence<I...>) {
        return Tensors{get<I>(result)...};
      }(std::make_index_sequence<std::tuple_size_v<Result>>());
    } else {
      static_assert(std::derived_from<Result, Tensor> || std::same_as<Result, Tensors>,
                    "a captured step returns nothing, a Tensor, or a pair, tuple, array or vector of them");
      return Tensors{function_(arguments...)};
    }
  }

  template <class Result>
  static auto unpack([[maybe_unused]] Tensors& results) {
    if constexpr (detail::TupleOfTensors<Result>) {
      return [&]<std::size_t... I>(std::index_sequence<I...>) {
        return Result{std::move(results[I])...};
      }(std::make_index_sequence<std::tuple_size_v<Result>>());
    } else if constexpr (std::same_as<Result, Tensors>) {
      return Tensors(std::move(results));
    } else if constexpr (!std::is_void_v<Result>) {
      return Tensor(std::move(results[0]));
    }
  }

  Function function_;
};

/// Wraps a step such as forward, backward and update. The first two calls run it and record its kernels. Later calls
/// replay those, optimised, with no tape and no allocation, and do not run the function's own C++:
///
///     auto step = graph::capture([&](const Tensor& x, const Tensor& y) {
///       optimizer.zero_grad();
///       Tensor loss = mse_loss(model(x), y);
///       loss.backward();
///       optimizer.step();
///       return loss;
///     });
///     Tensor loss = step(x, y);
///
/// It records anew when an argument's type or strides change, or a mode, a Setting, or which tensors are trained.
/// Results have no history, and stay as they are for as long as the caller holds them.
template <class Function>
Captured<Function> capture(Function function, const CaptureOptions& options = {},
                           SourceLine where = SourceLine::current()) {
  return {std::move(function), options, where};
}

}  // namespace reel::graph
