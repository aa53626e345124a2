#include <reel/capi/internal/handles.h>
#include <reel/capi/internal/loans.h>
#include <reel/capi/internal/signature.h>
#include <reel/optim/optim.h>

#include <memory>

using namespace reel;
using namespace reel::capi::detail;

struct reel_optimizer : Handle<Tag::optimizer, optim::Optimizer> {  // NOLINT(readability-identifier-naming)
  using Handle::Handle;
};

namespace reel::capi::detail {

REEL_OPTIONS(optim::SGDOptions, o.lr, o.momentum, o.weight_decay, o.nesterov)
REEL_OPTIONS(optim::AdamOptions, o.lr, o.beta1, o.beta2, o.eps, o.weight_decay)
REEL_OPTIONS(optim::AdamWOptions, o.lr, o.beta1, o.beta2, o.eps, o.weight_decay)
REEL_OPTIONS(optim::RMSpropOptions, o.lr, o.alpha, o.eps, o.weight_decay, o.momentum, o.centered)
REEL_OPTIONS(optim::AdagradOptions, o.lr, o.lr_decay, o.weight_decay, o.initial_accumulator_value, o.eps)
REEL_OPTIONS(optim::MuonOptions, o.lr, o.weight_decay, o.momentum, o.nesterov, o.ns_steps, o.eps, o.match_rms_adamw,
             o.orthogonalize, o.adamw_beta1, o.adamw_beta2, o.adamw_eps)
REEL_OPTIONS(optim::LBFGSOptions, o.lr, o.max_iter, o.max_eval, o.tolerance_grad, o.tolerance_change, o.history_size,
             o.strong_wolfe)

namespace {

template <class Kind, class Options>
optim::Optimizer make(const char* name, Arguments given) {
  Options options;
  read_options(name, given, [&](Binder& binder) { expose(binder, options); });
  return Kind(options);
}

optim::Optimizer optimizer_named(const char* name, Arguments options) {
  using namespace optim;
  static constexpr std::pair<std::string_view, Optimizer (*)(const char*, Arguments)> kMakers[] = {
      {"SGD", make<SGD, SGDOptions>},
      {"Adam", make<Adam, AdamOptions>},
      {"AdamW", make<AdamW, AdamWOptions>},
      {"RMSprop", make<RMSprop, RMSpropOptions>},
      {"Adagrad", make<Adagrad, AdagradOptions>},
      {"Muon", make<Muon, MuonOptions>},
      {"LBFGS", make<LBFGS, LBFGSOptions>}};
  std::string known;
  for (const auto& [each, maker] : kMakers) {
    if (each == name) return maker(name, options);
    known += joined({known.empty() ? "" : ", ", each});
  }
  refuse({"there is no optimizer named '", name, "'; there are ", known}, REEL_ERROR_VALUE);
}

std::vector<Tensor> parameters_of(reel_tensor* const* handles, std::size_t count) {
  std::vector<Tensor> parameters = tensors_of(handles, count, "parameters");
  for (const Tensor& parameter : parameters) writable(parameter, "the parameter");
  return parameters;
}

// A group's options are numbers, of which the optimizer checks the names and the ranges.
optim::Options numbers_by_name(Arguments given) {
  optim::Options options;
  for (const reel_arg& arg : given) {
    if (arg.name == nullptr) refuse({"an option has no name"});
    if (arg.kind == REEL_ARG_NONE) continue;
    if (options.contains(arg.name)) refuse({"'", arg.name, "' is given twice"});
    if (!type_of<Scalar>().accepts(arg)) refuse({"'", arg.name, "' must be a number or a bool"});
    Scalar number = 0;
    type_of<Scalar>().read(arg, arg.name, &number);
    options.set(arg.name, number.real());
  }
  return options;
}

Tensor loss_from(reel_closure_fn closure, void* context) {
  const std::string earlier = reel_last_error();
  reel_tensor* loss = nullptr;
  const reel_status status = closure(context, &loss);
  if (status == REEL_OK || loss != nullptr) expect_handle(loss, Tag::tensor, "the closure's loss");
  const std::unique_ptr<reel_tensor> owned(loss);
  if (status == REEL_OK) return owned->value;
  const bool is_explained = earlier != reel_last_error();
  refuse({"the closure failed", is_explained ? ": " : "", is_explained ? reel_last_error() : ""}, status);
}

}  // namespace
}  // namespace reel::capi::detail

reel_status reel_optimizer_new(const char* name, reel_tensor* const* parameters, size_t parameter_count,
                               const reel_arg* options, size_t option_count, reel_optimizer** optimizer) {
  return guarded(__func__, [&] {
    reel_optimizer*& result = cleared(optimizer, "optimizer");
    optim::Optimizer made = optimizer_named(not_null(name, "name"), array_of(options, option_count, "options"));
    made.set_parameters(parameters_of(parameters, parameter_count));
    result = new reel_optimizer(made);
  });
}

reel_status reel_optimizer_free(reel_optimizer* optimizer) { return free_handle(__func__, optimizer, "optimizer"); }

reel_status reel_optimizer_zero_grad(reel_optimizer* optimizer) {
  return guarded(__func__, [&] { value_of(optimizer, "optimizer").zero_grad(); });
}

reel_status reel_optimizer_step(reel_optimizer* optimizer) {
  return guarded(__func__, [&] {
    optim::Optimizer& self = value_of(optimizer, "optimizer");
    if (self.needs_closure())
      refuse({self.name(), " evaluates the loss many times in a step; use reel_optimizer_step_with"}, REEL_ERROR_VALUE);
    self.step();
  });
}

reel_status reel_optimizer_step_with(reel_optimizer* optimizer, reel_closure_fn closure, void* context,
                                     reel_tensor** first_loss) {
  return guarded(__func__, [&] {
    reel_tensor*& result = cleared(first_loss, "first_loss");
    not_null(closure, "closure");
    result = new_handle(value_of(optimizer, "optimizer").step([&] { return loss_from(closure, context); }));
  });
}

reel_status reel_optimizer_add_group(reel_optimizer* optimizer, reel_tensor* const* parameters, size_t parameter_count,
                                     const reel_arg* options, size_t option_count, int32_t* group) {
  return guarded(__func__, [&] {
    int32_t& result = *not_null(group, "group");
    const optim::Options own = numbers_by_name(array_of(options, option_count, "options"));
    result = value_of(optimizer, "optimizer").add_group(parameters_of(parameters, parameter_count), own);
  });
}

reel_status reel_optimizer_option(const reel_optimizer* optimizer, int32_t group, const char* name, double* value) {
  return guarded(__func__, [&] {
    *not_null(value, "value") = value_of(optimizer, "optimizer").options(group)[not_null(name, "name")];
  });
}

reel_status reel_optimizer_set_option(reel_optimizer* optimizer, int32_t group, const char* name, double value) {
  return guarded(__func__, [&] { value_of(optimizer, "optimizer").set_option(not_null(name, "name"), value, group); });
}

reel_status reel_optimizer_state_dict(reel_optimizer* optimizer, reel_dict** state) {
  return guarded(__func__, [&] {
    reel_dict*& result = cleared(state, "state");
    result = new reel_dict(value_of(optimizer, "optimizer").state_dict());
  });
}

reel_status reel_optimizer_load_state_dict(reel_optimizer* optimizer, const reel_dict* state) {
  return guarded(__func__, [&] { value_of(optimizer, "optimizer").load_state_dict(value_of(state, "state")); });
}
