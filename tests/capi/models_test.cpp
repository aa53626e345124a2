// Gradients, optimizers, weights and sessions.
#include <reel/graph/graph.h>
#include <reel/io/graph_file.h>
#include <reel/io/safetensors.h>
#include <reel/optim/optim.h>

#include "tests/capi/helpers.h"

namespace reel::test {
namespace {

template <class Kind>
using Owned = std::unique_ptr<Kind, reel_status (*)(Kind*)>;

class Models : public testing::Test, public Caller {
 protected:
  Owned<reel_optimizer> new_optimizer(const char* name, const Args& options = {}) {
    reel_optimizer* made = nullptr;
    EXPECT_TRUE(succeeds(reel_optimizer_new(name, &parameter, 1, options.data(), options.size(), &made)));
    return {made, reel_optimizer_free};
  }

  static Tensor loss_of(const Tensor& x) {
    x.set_grad({});
    Tensor loss = sum(exp(x) - 2 * x);
    loss.backward();
    return loss;
  }
  static reel_status closure(void* x, reel_tensor** loss) {
    *loss = new reel_tensor(loss_of(static_cast<reel_tensor*>(x)->value));
    return REEL_OK;
  }
  void step(reel_optimizer* optimizer) {
    reel_tensor* loss = nullptr;
    ASSERT_TRUE(succeeds(reel_optimizer_step_with(optimizer, closure, parameter, &loss)));
    reel_tensor_free(loss);
  }

  Owned<reel_session> session_of(const graph::Graph& source) {
    io::save_graph(path, source);
    reel_graph* graph = nullptr;
    reel_session* session = nullptr;
    EXPECT_TRUE(succeeds(reel_load_graph(path.c_str(), &graph)) &&
                succeeds(reel_session_new(graph, nullptr, 0, &session)));
    reel_graph_free(graph);
    return {session, reel_session_free};
  }

  TemporaryFolder folder;
  std::string path = folder / "file";
  Tensor weight = randn({3, 2}, {.requires_grad = true});
  reel_tensor* parameter = handle(weight);
};

TEST_F(Models, BackwardAddsToTheLeaves) {
  reel_tensor* gradient = parameter;
  EXPECT_TRUE(succeeds(reel_tensor_grad(parameter, &gradient)) && gradient == nullptr);
  const reel_tensor* const squares = handle(call("mul", weight, weight));
  EXPECT_NE(reel_backward(squares, nullptr, 0), REEL_OK);
  const Args options{named("upstream", full({3, 2}, 0.5)), named("retain_graph", true)};
  ASSERT_TRUE(succeeds(reel_backward(squares, options.data(), 2)) &&
              succeeds(reel_backward(squares, options.data(), 1)));
  EXPECT_TRUE(fails(reel_backward(squares, options.data(), 1), REEL_ERROR_GRADIENT));
  ASSERT_TRUE(succeeds(reel_tensor_grad(parameter, &gradient)));
  EXPECT_TRUE(near(taken(gradient), 2 * weight));

  EXPECT_TRUE(near(call("optim.clip_grad_norm_", std::vector{weight}, 0.5), norm(2 * weight)));
  EXPECT_TRUE(near(norm(weight.grad()), tensor(0.5)));
  const Args limit{arg(std::vector{weight}), arg(0.01)};
  EXPECT_TRUE(succeeds(reel_call("optim.clip_grad_value_", limit.data(), 2, nullptr)));
  EXPECT_TRUE(near(max(abs(weight.grad())), tensor(0.01)));
  EXPECT_TRUE(succeeds(reel_tensor_clear_grad(parameter)) && !weight.grad().defined());
}

TEST_F(Models, EachOptimizerStepsAsInCppAndHasAllOfItsOptions) {
  using namespace optim;
  const std::pair<Optimizer, Args> cases[] = {
      {SGD({.momentum = 0.5, .nesterov = true}), {named("nesterov", true), named("momentum", 0.5)}},
      {Adam({.lr = 0.1}), {named("lr", 0.1)}},
      {AdamW(), {}},
      {RMSprop({.centered = true}), {named("centered", true)}},
      {Adagrad({.lr_decay = 1}), {named("lr_decay", 1)}},
      {Muon({.ns_steps = 2}), {named("ns_steps", 2)}},
      {LBFGS({.max_iter = 2}), {named("max_iter", 2)}}};
  for (auto [theirs, options] : cases) {
    SCOPED_TRACE(theirs.name());
    const Tensor twin = weight.detach().clone().requires_grad_();
    theirs.set_parameters({twin});
    const auto ours = new_optimizer(theirs.name().c_str(), options);
    for (int i = 0; i < 3; ++i) {
      step(ours.get());
      theirs.step([&] { return loss_of(twin); });
    }
    EXPECT_TRUE(identical(weight, twin));
    for (const auto& [name, wanted] : theirs.options()) {
      double value = -1;
      EXPECT_TRUE(succeeds(reel_optimizer_option(ours.get(), 0, name.c_str(), &value)) && value == wanted) << name;
      new_optimizer(theirs.name().c_str(), {reel_named(name.c_str(), reel_none_arg())});
    }
  }
}

TEST_F(Models, GroupsHaveRatesOfTheirOwn) {
  const Tensor bias = zeros({2}, {.requires_grad = true});
  reel_tensor* const member = handle(bias);
  const auto sgd = new_optimizer("SGD");
  const Args options{named("lr", 2)};
  std::int32_t group = 0;
  ASSERT_TRUE(succeeds(reel_optimizer_add_group(sgd.get(), &member, 1, options.data(), 1, &group)) && group == 1);
  ASSERT_TRUE(succeeds(reel_optimizer_set_option(sgd.get(), 0, "lr", 1)));
  const Tensor before = weight.detach().clone();
  (sum(weight) + sum(bias)).backward();
  ASSERT_TRUE(succeeds(reel_optimizer_step(sgd.get())) && succeeds(reel_optimizer_zero_grad(sgd.get())));
  EXPECT_TRUE(near(weight, before - 1) && near(bias, full({2}, -2.0)) && !bias.grad().defined());
  EXPECT_TRUE(fails(reel_optimizer_set_option(sgd.get(), 2, "lr", 1), REEL_ERROR_INDEX));
  EXPECT_TRUE(fails(reel_optimizer_set_option(sgd.get(), 0, "beta1", 1), REEL_ERROR_VALUE, {"beta1"}));
}

TEST_F(Models, OptimizersExplainMistakes) {
  reel_optimizer* made = nullptr;
  const Args options{named("learning_rate", 0.1), named("lr", -1), reel_named("ns_steps", reel_int_arg(1LL << 32))};
  EXPECT_TRUE(fails(reel_optimizer_new("adam", &parameter, 1, nullptr, 0, &made), REEL_ERROR_VALUE, {"Adam, AdamW"}));
  EXPECT_TRUE(fails(reel_optimizer_new("SGD", &parameter, 1, options.data(), 1, &made), REEL_ERROR_ARGUMENT,
                    {"learning_rate", "lr: real = 0.001"}));
  EXPECT_TRUE(fails(reel_optimizer_new("SGD", &parameter, 1, &options[1], 1, &made), REEL_ERROR_VALUE, {"lr"}));
  EXPECT_TRUE(fails(reel_optimizer_new("Muon", &parameter, 1, &options[2], 1, &made), REEL_ERROR_VALUE, {"32 bits"}));

  const auto lbfgs = new_optimizer("LBFGS");
  reel_tensor* loss = nullptr;
  EXPECT_TRUE(fails(reel_optimizer_step(lbfgs.get()), REEL_ERROR_VALUE, {"reel_optimizer_step_with"}));
  const auto failing = [](void*, reel_tensor**) { return reel_synchronize("abacus"); };
  const auto forgetful = [](void*, reel_tensor**) -> reel_status { return REEL_OK; };
  EXPECT_TRUE(fails(reel_optimizer_step_with(lbfgs.get(), failing, nullptr, &loss), REEL_ERROR_DEVICE, {"abacus"}));
  EXPECT_TRUE(fails(reel_optimizer_step_with(lbfgs.get(), forgetful, nullptr, &loss), REEL_ERROR_ARGUMENT, {"loss"}));
}

TEST_F(Models, TrainingResumesFromFiles) {
  const auto first = new_optimizer("Adam");
  step(first.get());
  reel_dict* dict = nullptr;
  const std::string state_path = folder / "state";
  ASSERT_TRUE(succeeds(reel_optimizer_state_dict(first.get(), &dict)) &&
              succeeds(reel_save_safetensors(state_path.c_str(), dict)));
  reel_dict_free(dict);
  ASSERT_TRUE(succeeds(reel_dict_new(&dict)) && succeeds(reel_dict_set(dict, "weight", parameter)) &&
              succeeds(reel_save_safetensors(path.c_str(), dict)));
  reel_dict_free(dict);
  EXPECT_TRUE(identical(io::load_safetensors(path).at("weight"), weight));
  step(first.get());
  const Tensor wanted = weight.detach().clone();

  std::size_t size = 0;
  const char* name = nullptr;
  reel_tensor* saved = nullptr;
  ASSERT_TRUE(succeeds(reel_load_safetensors(path.c_str(), &dict)) && succeeds(reel_dict_size(dict, &size)) &&
              succeeds(reel_dict_name(dict, size - 1, &name)));
  EXPECT_TRUE(fails(reel_dict_get(dict, "bias", &saved), REEL_ERROR_VALUE, {"'bias'", "'weight'"}));
  ASSERT_TRUE(succeeds(reel_dict_get(dict, name, &saved)));
  EXPECT_TRUE(fails(reel_dict_name(dict, 1, &name), REEL_ERROR_INDEX));
  reel_dict_free(dict);
  reel_set_grad_enabled(0);
  call("copy_", weight, taken(saved));
  reel_set_grad_enabled(1);

  const auto second = new_optimizer("Adam");
  ASSERT_TRUE(succeeds(reel_load_safetensors(state_path.c_str(), &dict)) &&
              succeeds(reel_optimizer_load_state_dict(second.get(), dict)));
  reel_dict_free(dict);
  step(second.get());
  EXPECT_TRUE(identical(weight, wanted));
}

TEST_F(Models, ASessionRunsAGraphThatCppSaved) {
  graph::Graph g;
  const Tensor rows = g.input("rows", {Dim("batch"), 3});
  g.output("product", matmul(rows, weight.detach()) + g.input("shift", {}, int64));
  g.output("twice", cat({rows, rows}));
  const auto session = session_of(g);

  std::size_t input_count = 0;
  std::size_t output_count = 0;
  const reel_port* port = nullptr;
  ASSERT_TRUE(succeeds(reel_session_port_counts(session.get(), &input_count, &output_count)));
  EXPECT_TRUE(input_count == 2 && output_count == 2);
  ASSERT_TRUE(succeeds(reel_session_input(session.get(), 1, &port)));
  EXPECT_TRUE(port->name == std::string("shift") && port->ndim == 0 && port->dtype == REEL_INT64);
  ASSERT_TRUE(succeeds(reel_session_output(session.get(), 1, &port)) && port->ndim == 2);
  EXPECT_TRUE(port->shape[0] == -1 && port->shape[1] == 3 && port->axis_names[1] == nullptr);
  EXPECT_STREQ(port->axis_names[0], "2*batch");
  EXPECT_TRUE(fails(reel_session_output(session.get(), 2, &port), REEL_ERROR_INDEX));

  for (const int batch : {1, 5}) {
    const Tensor x = randn({batch, 3});
    reel_tensor* const inputs[] = {handle(read_only(x)), handle(tensor(4))};
    reel_tensor* made[2] = {};
    ASSERT_TRUE(succeeds(reel_session_run(session.get(), inputs, 2, made, 2)));
    reel_tensor* given[] = {handle(zeros({2, batch}).transpose()), handle(zeros({2 * batch, 3}))};
    ASSERT_TRUE(succeeds(reel_session_run_into(session.get(), inputs, 2, given, 2)));
    EXPECT_TRUE(near(taken(made[0]), matmul(x, weight) + 4) && near(given[0]->value, matmul(x, weight) + 4));
    EXPECT_TRUE(identical(taken(made[1]), cat({x, x})) && identical(given[1]->value, cat({x, x})));

    EXPECT_TRUE(fails(reel_session_run(session.get(), inputs, 1, made, 2), REEL_ERROR_ARGUMENT, {"2 inputs"}));
    EXPECT_TRUE(fails(reel_session_run_into(session.get(), inputs, 2, given, 1), REEL_ERROR_ARGUMENT, {"2 outputs"}));
    EXPECT_TRUE(fails(reel_session_run(session.get(), given, 2, made, 2), REEL_ERROR_DTYPE, {"'shift'"}));
    given[1] = handle(zeros({3}));
    EXPECT_TRUE(fails(reel_session_run_into(session.get(), inputs, 2, given, 2), REEL_ERROR_SHAPE, {"'twice'"}));
    given[1] = handle(read_only(zeros({2 * batch, 3})));
    EXPECT_TRUE(fails(reel_session_run_into(session.get(), inputs, 2, given, 2), REEL_ERROR_READ_ONLY));
  }
}

TEST_F(Models, AGraphMayWriteOnlyToAnInputThatAllowsIt) {
  graph::Graph g;
  const Tensor step = g.input("step", {2});
  const Tensor total = g.input("total", {2});
  total.reshape({1, 2}) += step.reshape({1, 2});
  g.output("sum", sum(total));
  const auto session = session_of(g);
  reel_tensor* inputs[] = {handle(read_only(ones({2}))), handle(ones({2}))};
  reel_tensor* output = handle(zeros({}));
  ASSERT_TRUE(succeeds(reel_session_run_into(session.get(), inputs, 2, &output, 1)));
  EXPECT_TRUE(identical(inputs[1]->value, full({2}, 2.0)));
  std::swap(inputs[0], inputs[1]);
  EXPECT_TRUE(fails(reel_session_run_into(session.get(), inputs, 2, &output, 1), REEL_ERROR_READ_ONLY, {"'total'"}));
  EXPECT_TRUE(fails(reel_session_run(session.get(), inputs, 2, &output, 1), REEL_ERROR_READ_ONLY));
  EXPECT_TRUE(fails(reel_session_run(session.get(), inputs, 2, inputs + 1, 1), REEL_ERROR_ARGUMENT, {"overlaps"}));
  EXPECT_NE(inputs[1], nullptr);
}

TEST_F(Models, AGraphThatCBuildsMayHaveVeryManyPorts) {
  constexpr int kPorts = 600;
  const std::int64_t shape[] = {0, 3};
  const char* const axis_names[] = {"batch", nullptr};
  reel_graph* graph = nullptr;
  ASSERT_TRUE(succeeds(reel_graph_new(&graph)));
  reel_tensor* input = nullptr;
  ASSERT_TRUE(succeeds(reel_graph_add_input(graph, "x", REEL_FLOAT32, shape, axis_names, 2, &input)));
  std::int64_t sizes[2] = {};
  std::size_t ndim = 0;
  EXPECT_TRUE(succeeds(reel_tensor_shape(input, sizes, 2, &ndim)) && sizes[0] == -1 && sizes[1] == 3);
  EXPECT_TRUE(fails(reel_tensor_numel(input, sizes), REEL_ERROR_NO_DATA));
  const Tensor product = call("matmul", taken(input), weight);
  std::vector<reel_tensor*> outputs;
  for (int i = 0; i < kPorts; ++i) {
    ASSERT_TRUE(succeeds(reel_graph_add_output(graph, std::to_string(i).c_str(), handle(call("add", product, i)))));
    outputs.push_back(handle(zeros({1, 2})));
  }
  const Args options{named("optimize", false)};
  reel_session* session = nullptr;
  ASSERT_TRUE(succeeds(reel_session_new(graph, options.data(), 1, &session)));
  reel_graph_free(graph);
  input = handle(ones({1, 3}));
  EXPECT_TRUE(succeeds(reel_session_run_into(session, &input, 1, outputs.data(), kPorts)));
  reel_session_free(session);
  EXPECT_TRUE(near(outputs.back()->value, sum(weight, 0, true) + (kPorts - 1)));
}

}  // namespace
}  // namespace reel::test
