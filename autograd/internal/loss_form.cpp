// Follows the samples from the models' outputs to the loss, to see how they are brought together.
#include <reel/autograd/internal/loss_form.h>

#include <reel/core/internal/recording.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>
#include <unordered_map>

namespace reel::detail {
namespace {

using Kind = autograd::LossForm::Kind;

// What a node's result is to the samples. Of two that are added up, the later holds.
enum class Stage : std::uint8_t { unrelated, for_each, mean, summed, nonlinear };

struct Flow {
  Stage stage = Stage::unrelated;
  std::int64_t rows = 0;
  std::int64_t terms = 0;  // in each sum
};
using Flows = std::unordered_map<const Node*, Flow>;

bool is_among(const Node& node, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, node.op->name) != names.end();
}

bool is_marked(const Node* node) { return node->rows >= 0; }

bool has_divisor(Node* node) {
  if (node->op->name != "div") return false;
  const Edge& divisor = node->edges()[1];
  return node->edges()[0].shape.empty() && divisor.shape.empty() && divisor.node == nullptr &&
         !divisor.leaf.defined() && divisor.saved.value.defined() && !divisor.saved.value.impl().is_number;
}

// How many elements each result of a reduction takes in, if they are of several samples; otherwise 0.
std::int64_t terms_across_samples(Node& node, std::int64_t rows) {
  const Shape& shape = node.edges()[0].shape;
  const std::int64_t axes = node.attrs()[0].integer();
  std::int64_t terms = 1;
  bool takes_all = true;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if ((axes & bit(axis)) != 0) {
      terms *= static_cast<std::int64_t>(shape[axis]);
    } else {
      takes_all = false;
    }
  }
  return !shape.empty() && (takes_all || ((axes & 1) != 0 && rows > 1 && shape[0] == rows)) ? terms : 0;
}

// Whether a product or a quotient with a number makes a sum a mean. Any other number may be the whole batch's size.
bool takes_mean(Node& node, const Flow& sum) {
  for (const Edge& edge : node.edges()) {
    const Tensor& number = edge.saved.value;
    if (!number.defined() || !number.impl().is_number || number.device().is_meta()) continue;
    const Unobserved aside;
    const double divisor = std::abs(node.op->name == "div" ? number.item<double>() : 1 / number.item<double>());
    const auto is_near = [&](std::int64_t count) { return std::abs(divisor - count) <= divisor / 256; };
    return std::isfinite(divisor) && (is_near(sum.rows) || is_near(sum.terms));
  }
  return false;
}

// A model may give its own loss.
Flow flow_from_model(Node& node) {
  const std::int64_t terms = node.op->name == "sum" ? terms_across_samples(node, node.rows) : 0;
  const bool is_sum = terms != 0 && node.rows > 1 && node.edges()[0].shape[0] == node.rows;
  return {is_sum ? Stage::summed : Stage::for_each, node.rows, terms};
}

Flow flow_through(Node& node, const Flows& flows) {
  Flow flow;
  int related = 0;
  bool has_samples = false;
  bool is_last_related = false;
  for (const Edge& edge : node.edges()) {
    const Flow input = edge.node != nullptr ? flows.at(edge.node) : Flow();
    is_last_related = input.stage != Stage::unrelated;
    related += is_last_related ? 1 : 0;
    has_samples = has_samples || (input.stage == Stage::for_each && !edge.shape.empty());
    if (input.stage > flow.stage) flow = input;
  }
  if (flow.stage == Stage::unrelated) return flow;
  if (flow.stage == Stage::for_each) {
    if (!is_among(node, {"mean", "sum", "sum_of_squares", "amax", "amin"})) return flow;
    flow.terms = terms_across_samples(node, flow.rows);
    if (flow.terms == 0) return flow;
    flow.stage = node.op->name == "mean"            ? Stage::mean
                 : is_among(node, {"amax", "amin"}) ? Stage::nonlinear
                                                    : Stage::summed;
    return flow;
  }
  const bool scales = related == 1 && (node.op->name == "mul" || (node.op->name == "div" && !is_last_related));
  const bool is_linear = scales || node.op->view != nullptr ||
                         is_among(node, {"add", "sub", "neg", "sum", "mean", "cat", "copy", "transfer", "where"});
  if (!is_linear || has_samples) {
    flow.stage = Stage::nonlinear;
  } else if (scales && flow.stage == Stage::summed && takes_mean(node, flow)) {
    flow.stage = Stage::mean;
  }
  return flow;
}

}  // namespace

void mark_samples(const Tensor& output, std::int64_t rows) {
  if (Node* node = output.impl().node) {
    node->rows = static_cast<std::int32_t>(std::min<std::int64_t>(rows, std::numeric_limits<std::int32_t>::max()));
  }
}

autograd::LossForm form_of_loss(const std::vector<Node*>& nodes) {
  autograd::LossForm form;
  if (std::ranges::any_of(nodes, has_divisor)) form.kind = Kind::divided;
  if (std::ranges::none_of(nodes, is_marked)) return form;

  Flows flows{{nodes.back(), {}}};  // of the nodes from the loss back to the models' outputs
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!flows.contains(*node) || is_marked(*node)) continue;
    for (const Edge& edge : (*node)->edges()) {
      if (edge.node != nullptr) flows.try_emplace(edge.node);
    }
  }
  for (Node* node : nodes) {
    const auto found = flows.find(node);
    if (found == flows.end()) continue;
    found->second = is_marked(node) ? flow_from_model(*node) : flow_through(*node, flows);
    if (is_marked(node)) form.rows.push_back(node->rows);
  }
  const Flow& loss = flows.at(nodes.back());
  if (form.kind != Kind::mean || loss.rows == 0) return form;
  if (loss.stage == Stage::summed) form.kind = Kind::summed;
  if (loss.stage == Stage::nonlinear) form.kind = Kind::nonlinear;
  return form;
}

}  // namespace reel::detail
