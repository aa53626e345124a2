// The table of what `reel_call` can run. A row gives a C++ function and its parameters' names; the types are deduced.
#pragma once

#include <reel/capi/internal/signature.h>
#include <reel/core/op.h>
#include <reel/core/ops/reductions.h>

#include <type_traits>
#include <vector>

namespace reel::capi::detail {

using Results = std::vector<Tensor>;

struct Overload {
  /// Shows the parameters to the binder and then, if it is calling, runs the function.
  using Run = void (*)(const Overload&, Binder&, Results&);

  std::string name;
  std::string_view results;  ///< As a signature shows them.
  Run run;
  void (*function)() = nullptr;  ///< Of the type that `run` knows,
  const Op* op = nullptr;        ///< or else an op of the catalogue.
};

// A parameter of most types is one variable. Other overloads of `expose` take a struct apart.
template <class T>
void expose(Binder& binder, T& value) {
  binder.positional(value);
}
inline void expose(Binder& /*binder*/, SourceLine& line) { line = SourceLine::current(); }

template <class T>
T initial() {
  return T{};
}
template <>
inline Scalar initial() {
  return 0;
}

// Overloads for other results take `Into` too, by which they are found.
struct Into {
  Results& results;
};
void give(Into into, const Tensor& only);
void give(Into into, const Results& all);
void give(Into into, const ValuesAndIndices& pair);
/// As a tensor without axes.
void give(Into into, bool answer);

class Table {
 public:
  /// `parameters` is as Signature takes it. Names for the results may follow: "a b=1 -> (values, indices)".
  template <class Function>
  void add(const char* name, std::string_view parameters, Function* function) {
    add_row(name, parameters, Runner<Function>::kResults, Runner<Function>::run,
            reinterpret_cast<void (*)()>(function));
  }

  virtual void add_overload(const Overload& overload, std::string_view positional) = 0;

 protected:
  ~Table() = default;

 private:
  template <class Function>
  struct Runner;

  template <class Result, class... Parameters>
  struct Runner<Result(Parameters...)> {
    static constexpr const char* kResults = std::is_same_v<Result, Results>            ? "tensors"
                                            : std::is_same_v<Result, ValuesAndIndices> ? "(values, indices)"
                                                                                       : "tensor";

    static void run(const Overload& self, Binder& binder, Results& results) {
      run_on(self, binder, results, initial<std::remove_cvref_t<Parameters>>()...);
    }
    static void run_on(const Overload& self, Binder& binder, Results& results,
                       std::remove_cvref_t<Parameters>&&... values) {
      (expose(binder, values), ...);
      if (binder.is_calling())
        give(Into{results}, reinterpret_cast<Result (*)(Parameters...)>(self.function)(values...));
    }
  };

  void add_row(const char* name, std::string_view parameters, std::string_view results, Overload::Run run,
               void (*function)());
};

void add_tensor_functions(Table& table);
void add_network_functions(Table& table);

// For the rows.
using X = const Tensor&;
using Int = std::int64_t;

}  // namespace reel::capi::detail
