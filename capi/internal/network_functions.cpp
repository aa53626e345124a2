// The rows for what networks are made of and trained with.
#include <reel/capi/internal/functions.h>

#include <reel/autograd/grad.h>
#include <reel/capi/internal/loans.h>
#include <reel/core/core.h>
#include <reel/data/image_folder.h>
#include <reel/optim/clipping.h>

namespace reel::capi::detail {

REEL_OPTIONS(ConvOptions, o.stride, o.padding, o.dilation, o.groups, o.activation)
REEL_OPTIONS(ConvTransposeOptions, o.stride, o.padding, o.output_padding, o.dilation, o.groups)
REEL_OPTIONS(PoolOptions, o.stride, o.padding)
REEL_OPTIONS(BatchNormOptions, o.training, o.momentum, o.eps)
REEL_OPTIONS(InterpolateOptions, o.size, o.scale_factor, o.mode, o.align_corners)
REEL_OPTIONS(EmbeddingOptions, o.padding_index)
REEL_OPTIONS(GraphConvOptions, o.edge_weights, o.self_loops, o.normalize)
REEL_OPTIONS(AttentionOptions, o.mask, o.dropout, o.causal, o.scale, o.grouped)
REEL_OPTIONS(RotaryOptions, o.positions, o.base, o.interleaved)
REEL_OPTIONS(RecurrentOptions, o.lengths, o.reverse)
REEL_OPTIONS(LossOptions, o.reduction, o.sample_weight)
REEL_OPTIONS(HuberLossOptions, o.reduction, o.sample_weight, o.delta)
REEL_OPTIONS(KLDivOptions, o.reduction, o.sample_weight, o.log_target)
REEL_OPTIONS(ClassLossOptions, o.reduction, o.sample_weight, o.class_weight, o.ignore_index, o.label_smoothing)
REEL_OPTIONS(BinaryLossOptions, o.reduction, o.sample_weight, o.pos_weight, o.label_smoothing)
REEL_OPTIONS(autograd::GradOptions, o.upstream, o.retain_graph, o.create_graph, o.allow_unused)
REEL_OPTIONS(data::PictureOptions, o.size, o.channels)

static void expose(Binder& binder, RecurrentWeights& weights) {
  for (Tensor* each : {&weights.weight_ih, &weights.weight_hh, &weights.bias_ih, &weights.bias_hh})
    binder.positional(*each);
}

static void expose(Binder& binder, RecurrentState& state) {
  binder.positional(state.hidden);
  binder.positional(state.cell);
}

static void expose(Binder& binder, QuantizedTensor& packed) {
  binder.positional(packed.blocks);
  binder.positional(packed.encoding);
  binder.positional(packed.columns);
}

static void give(Into into, const RecurrentState& state) { into.results = {state.hidden, state.cell}; }
static void give(Into into, const QuantizedTensor& packed) { give(into, packed.blocks); }
static void give(Into into, const RecurrentOutput& x) {
  into.results = {x.output, x.state.hidden};
  if (x.state.cell.defined()) into.results.push_back(x.state.cell);
}

namespace {

void add_activations(Table& t) {
  static constexpr std::pair<const char*, Tensor (*)(X)> kUnary[] = {
      {"silu", silu},   {"gelu_tanh", gelu_tanh},     {"selu", selu},
      {"mish", mish},   {"log_sigmoid", log_sigmoid}, {"softsign", softsign},
      {"relu6", relu6}, {"hardswish", hardswish},     {"hardsigmoid", hardsigmoid}};
  for (const auto& [name, function] : kUnary) t.add(name, "x", function);
  t.add("leaky_relu", "x negative_slope=0.01", leaky_relu);
  t.add("elu", "x alpha=1", elu);
  t.add("hardtanh", "x low=-1 high=1", hardtanh);
  t.add("glu", "x axis=-1", glu);
  t.add("softmax", "x axis=-1", softmax);
  t.add("log_softmax", "x axis=-1", log_softmax);
}

Tensor checked_batch_norm(X x, X running_mean, X running_var, X weight, X bias, const BatchNormOptions& options) {
  if (options.training) {
    writable(running_mean, "'running_mean'");
    writable(running_var, "'running_var'");
  }
  return batch_norm(x, running_mean, running_var, weight, bias, options);
}

void add_layers(Table& t) {
  t.add("linear", "x weight bias=none activation=none", linear);
  t.add("conv1d", "x weight bias=none", conv1d);
  t.add("conv2d", "x weight bias=none", conv2d);
  t.add("conv3d", "x weight bias=none", conv3d);
  t.add("conv_transpose2d", "x weight bias=none", conv_transpose2d);
  t.add("graph_conv", "x edges weight bias=none", graph_conv);
  t.add("embedding", "ids weight", embedding);
  t.add<Tensor(X, double, bool)>("dropout", "x p=0.5 training=true", dropout);
  t.add("interpolate", "x", interpolate);
  t.add("max_pool1d", "x window", max_pool1d);
  t.add("max_pool2d", "x window", max_pool2d);
  t.add("avg_pool1d", "x window", avg_pool1d);
  t.add("avg_pool2d", "x window", avg_pool2d);
  t.add("adaptive_avg_pool1d", "x size", adaptive_avg_pool1d);
  t.add("adaptive_avg_pool2d", "x size", adaptive_avg_pool2d);
  t.add("adaptive_avg_pool3d", "x size", adaptive_avg_pool3d);
  t.add("adaptive_max_pool1d", "x size", adaptive_max_pool1d);
  t.add("adaptive_max_pool2d", "x size", adaptive_max_pool2d);
  t.add("adaptive_max_pool3d", "x size", adaptive_max_pool3d);
  t.add("layer_norm", "x normalized_shape weight=none bias=none eps=1e-5", layer_norm);
  t.add("rms_norm", "x normalized_shape weight=none eps=none", rms_norm);
  t.add("group_norm", "x groups weight=none bias=none eps=1e-5", group_norm);
  t.add("batch_norm", "x running_mean=none running_var=none weight=none bias=none", checked_batch_norm);
  t.add("quantize", "values encoding", quantize);
  t.add("dequantize", "blocks encoding columns", dequantize);
  t.add("qmatmul", "x blocks encoding columns bias=none activation=none", qmatmul);
}

void add_sequences(Table& t) {
  t.add("scaled_dot_product_attention", "query key value", scaled_dot_product_attention);
  t.add("rotary_embedding", "x", rotary_embedding);
#define CELL "x weight_ih weight_hh bias_ih=none bias_hh=none hidden=none"
  t.add("rnn_tanh", CELL " cell=none -> (output, hidden)", rnn_tanh);
  t.add("rnn_relu", CELL " cell=none -> (output, hidden)", rnn_relu);
  t.add("gru", CELL " cell=none -> (output, hidden)", gru);
  t.add("lstm", CELL " cell=none -> (output, hidden, cell)", lstm);
  t.add("rnn_tanh_cell", CELL, rnn_tanh_cell);
  t.add("rnn_relu_cell", CELL, rnn_relu_cell);
  t.add("gru_cell", CELL, gru_cell);
  t.add("lstm_cell", CELL " cell=none -> (hidden, cell)", lstm_cell);
#undef CELL
}

void add_losses(Table& t) {
  t.add("mse_loss", "prediction target", mse_loss);
  t.add("l1_loss", "prediction target", l1_loss);
  t.add("huber_loss", "prediction target", huber_loss);
  t.add("kl_div", "log_probabilities target", kl_div);
  t.add("cross_entropy", "logits target", cross_entropy);
  t.add("nll_loss", "log_probabilities target", nll_loss);
  t.add("binary_cross_entropy", "probabilities target", binary_cross_entropy);
  t.add("binary_cross_entropy_with_logits", "logits target", binary_cross_entropy_with_logits);
}

Tensor clip_by_norm(const std::vector<Tensor>& parameters, double max_norm, double norm_type) {
  return optim::clip_grad_norm_(parameters, max_norm, norm_type);
}

Results clip_by_value(const std::vector<Tensor>& parameters, double limit) {
  optim::clip_grad_value_(parameters, limit);
  return {};
}

void add_gradients(Table& t) {
  t.add("autograd.grad", "output inputs", autograd::grad);
  t.add("optim.clip_grad_norm_", "parameters max_norm norm_type=2", clip_by_norm);
  t.add("optim.clip_grad_value_", "parameters limit -> ()", clip_by_value);
}

}  // namespace

void add_network_functions(Table& table) {
  for (const auto add : {add_activations, add_layers, add_sequences, add_losses, add_gradients}) add(table);
  table.add("data.load_picture", "path", data::load_picture);
}

}  // namespace reel::capi::detail
