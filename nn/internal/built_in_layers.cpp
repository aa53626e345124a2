// The layers that a saved model may hold, under the names that it has for them.
#include <reel/core/ops/creation.h>
#include <reel/nn/internal/blueprint.h>
#include <reel/nn/nn.h>

namespace reel::nn::detail {
namespace {

template <class L, class Make>
BuiltInLayer row(const char* name, Make /*make*/) {
  return {name, &typeid(L), [](const Arguments& a) -> std::unique_ptr<Layer> {
            return std::unique_ptr<Layer>(new L(Make()(a)));  // NOLINT(modernize-make-unique): saves compile time
          }};
}

template <class L>
BuiltInLayer row(const char* name) {
  return row<L>(name, [](const Arguments& /*a*/) { return L(); });
}

template <class L>
BuiltInLayer pooling_row(const char* name) {
  return row<L>(name,
                [](const Arguments& a) { return L(a["window"], {.stride = a["stride"], .padding = a["padding"]}); });
}

}  // namespace

std::span<const BuiltInLayer> built_in_layers() {
  static const BuiltInLayer kRows[] = {
      row<Dense>("Dense", [](const Arguments& a) { return Dense(a["units"], {.bias = a["bias"]}); }),
      row<Conv2D>("Conv2D",
                  [](const Arguments& a) {
                    return Conv2D(a["filters"], a["kernel_size"],
                                  {a["stride"], a["padding"], a["dilation"], a["groups"], a["bias"]});
                  }),
      pooling_row<MaxPool2D>("MaxPool2D"),
      pooling_row<AvgPool2D>("AvgPool2D"),
      row<BatchNorm>("BatchNorm", [](const Arguments& a) { return BatchNorm({a["momentum"], a["eps"], a["affine"]}); }),
      row<LayerNorm>("LayerNorm", [](const Arguments& a) { return LayerNorm({a["axes"], a["eps"], a["affine"]}); }),
      row<Standardize>("Standardize",
                       [](const Arguments& a) {
                         const std::int64_t features = a["features"];
                         a.expect_stored({2, features});
                         return Standardize(zeros({features}), ones({features}), {.axis = a["axis"]});
                       }),
      row<TableInput>("TableInput",
                      [](const Arguments& a) { return TableInput(data::TableEncoder::from_json(a["encoder"])); }),
      row<Dropout>("Dropout", [](const Arguments& a) { return Dropout(a["p"]); }),
      row<Flatten>("Flatten"),
      row<ReLU>("ReLU"),
      row<GELU>("GELU"),
      row<SiLU>("SiLU"),
      row<Softplus>("Softplus"),
      row<Sigmoid>("Sigmoid"),
      row<Tanh>("Tanh"),
      row<LeakyReLU>("LeakyReLU", [](const Arguments& a) { return LeakyReLU(a["negative_slope"]); }),
      row<ELU>("ELU", [](const Arguments& a) { return ELU(a["alpha"]); }),
      row<Softmax>("Softmax", [](const Arguments& a) { return Softmax(a["axis"]); }),
      row<LogSoftmax>("LogSoftmax", [](const Arguments& a) { return LogSoftmax(a["axis"]); }),
  };
  return kRows;
}

}  // namespace reel::nn::detail
