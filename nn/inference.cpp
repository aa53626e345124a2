// evaluate and predict.
#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/ops/joining.h>
#include <reel/nn/internal/run.h>
#include <reel/nn/internal/scores.h>
#include <reel/nn/layer.h>

namespace reel::nn {

using detail::Batch;
using detail::Batches;
using detail::Run;

Logs Layer::evaluate(const Tensors& x, const Tensor& y, const InferenceOptions& options) {
  const std::shared_ptr<detail::Compiled> compiled = detail::compiled_of(*this, "evaluate");
  const Batch samples = detail::checked_samples("evaluate", x, y);
  const Batches batches("evaluate", samples, options.batch_size, detail::device_for(*this, samples));
  if (!compiled->fitting) return detail::score(*this, *compiled, batches);

  // A callback is asking, so the metrics hold an epoch in progress.
  detail::Compiled separate = *compiled;
  for (Metric& metric : separate.metrics) metric = metric.fresh();
  return detail::score(*this, separate, batches);
}

Tensor Layer::predict(const Tensors& x, const InferenceOptions& options) {
  const NoGrad no_grad;
  const Batch samples = detail::checked_inputs("predict", x);
  const Batches batches("predict", samples, options.batch_size, detail::device_for(*this, samples));
  Run run(*this, Run::Purpose::inference);
  std::vector<Tensor> outputs;
  for (std::int64_t i = 0; i < batches.count(); ++i) {
    const Batch batch = batches[i];
    const Tensor& output = outputs.emplace_back(run.forward(batch.x));
    if (output.ndim() == 0 || output.size(0) != batch.size()) {
      fail<ShapeError>("predict: axis 0 must count the samples, but the model turns ", batch.x.front().shape(),
                       " into ", output.shape());
    }
  }
  Tensor all = cat(outputs);
  run.commit();
  return all;
}

}  // namespace reel::nn
