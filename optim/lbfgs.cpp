#include <reel/optim/lbfgs.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/recording.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/joining.h>
#include <reel/core/ops/reductions.h>
#include <reel/optim/internal/algorithm.h>
#include <reel/optim/internal/checks.h>
#include <reel/optim/internal/line_search.h>

#include <algorithm>
#include <cmath>
#include <iterator>

namespace reel::optim {
namespace {

using detail::LinePoint;
using Vectors = std::vector<Tensor>;

Tensor inner(const Tensor& a, const Tensor& b) { return sum(a * b); }
double largest(const Tensor& x) { return max(abs(x)).item<double>(); }

// The parameters as one vector, and the loss as a function of it.
class Objective {
 public:
  Objective(const Vectors& parameters, const std::function<Tensor()>& closure)
      : parameters_(parameters), closure_(closure) {
    const Tensor& first = parameters[0];
    for (const Tensor& each : parameters) {
      if (each.device() == first.device() && each.dtype() == first.dtype() && !is_half(each.dtype())) continue;
      fail<ValueError>("LBFGS: the parameters must all be float32 or all float64, on one device, but the first is ",
                       first.dtype(), " on ", first.device(), " and one is ", each.dtype(), " on ", each.device());
    }
  }

  Tensor position() const {
    Vectors parts;
    for (const Tensor& parameter : parameters_) parts.push_back(parameter.flatten());
    return cat(parts);
  }

  void move_to(const Tensor& position) const {
    std::int64_t start = 0;
    for (const Tensor& parameter : parameters_) {
      parameter.copy_(position.narrow(0, start, parameter.numel()).reshape(parameter.shape()));
      start += parameter.numel();
    }
  }

  LinePoint evaluate() {
    const Tensor loss = [&] {
      const GradMode recording(true);
      return closure_();
    }();
    if (!loss.defined() || loss.numel() != 1) fail<ShapeError>("LBFGS: the closure must return the loss, one number");
    if (evaluations_++ == 0) first_loss_ = loss;
    Vectors parts;
    for (const Tensor& each : parameters_) {
      parts.push_back((each.grad().defined() ? each.grad() : zeros_like(each)).flatten());
    }
    return {.loss = loss.item<double>(), .gradient = cat(parts)};
  }

  std::int64_t evaluations() const { return evaluations_; }
  const Tensor& first_loss() const { return first_loss_; }

 private:
  const Vectors& parameters_;
  const std::function<Tensor()>& closure_;
  std::int64_t evaluations_ = 0;
  Tensor first_loss_;
};

class Lbfgs final : public detail::Algorithm, private detail::Search {
 public:
  Lbfgs() : Algorithm("LBFGS") {}

  bool is_static() const override { return false; }
  Search* search() override { return this; }
  void check(const Options& options) const override {
    detail::expect(name(), options, {"max_iter", "history_size"}, detail::Range::positive_count);
    detail::expect(name(), options, {"max_eval"}, detail::Range::count);
    detail::expect(name(), options, {"tolerance_grad", "tolerance_change"}, detail::Range::not_negative);
    detail::expect(name(), options, {"strong_wolfe"}, detail::Range::flag);
  }

 private:
  // Each list is stored as the rows of a matrix.
  struct Memory {
    Vectors moves;          // of the parameters, oldest first
    Vectors changes;        // of the gradient, over each of those
    Vectors last_move;      // these two have one vector, once an iteration has run
    Vectors last_gradient;  // from before that move
  };
  static constexpr std::pair<const char*, Vectors Memory::*> kLists[] = {{"moves", &Memory::moves},
                                                                         {"changes", &Memory::changes},
                                                                         {"last_move", &Memory::last_move},
                                                                         {"last_gradient", &Memory::last_gradient}};

  Tensor step(const Vectors& parameters, const Options& options, const std::function<Tensor()>& closure) override {
    reel::detail::expect_not_recording("LBFGS::step", "capture only what the closure does");
    const NoGrad no_grad;
    Objective objective(parameters, closure);
    follow(parameters[0]);
    const auto max_iter = static_cast<std::int64_t>(options["max_iter"]);
    const auto max_eval =
        options["max_eval"] > 0 ? static_cast<std::int64_t>(options["max_eval"]) : max_iter + max_iter / 4;
    const double least_change = options["tolerance_change"];

    LinePoint here = objective.evaluate();
    for (std::int64_t iteration = 1; largest(here.gradient) > options["tolerance_grad"]; ++iteration) {
      double length = options["lr"];
      if (memory_.last_move.empty()) {
        length *= std::min(1.0, 1 / sum(abs(here.gradient)).item<double>());
      } else {
        remember(here.gradient, static_cast<std::int64_t>(options["history_size"]));
      }
      const Tensor direction = direction_from(here.gradient);
      const LinePoint start{0, here.loss, inner(here.gradient, direction).item<double>(), here.gradient};
      if (std::isnan(start.slope) || start.slope > -least_change) {
        note_move(zeros_like(direction), start.gradient);
        break;
      }
      const Tensor origin = objective.position();
      const auto evaluate_at = [&](double distance) {
        objective.move_to(origin + distance * direction);
        LinePoint point = objective.evaluate();
        point.length = distance;
        point.slope = inner(point.gradient, direction).item<double>();
        return point;
      };
      if (options["strong_wolfe"] != 0) {
        here = detail::search_line(evaluate_at, start, length,
                                   {max_eval - objective.evaluations(), 1e-9 / largest(direction)});
        length = here.length;
      } else if (iteration < max_iter) {
        here = evaluate_at(length);
      }
      const Tensor move = length * direction;
      objective.move_to(origin + move);
      note_move(move, start.gradient);
      if (iteration == max_iter || objective.evaluations() >= max_eval) break;
      if (largest(move) <= least_change || std::abs(here.loss - start.loss) < least_change) break;
    }
    return objective.first_loss();
  }

  // The parameters may have been moved or converted since the last step.
  void follow(const Tensor& parameter) {
    for (const auto& [key, list] : kLists) {
      for (Tensor& vector : memory_.*list) vector = vector.to(parameter.dtype()).to(parameter.device());
    }
    for (Tensor& curvature : curvatures_) curvature = curvature.to(parameter.dtype()).to(parameter.device());
  }

  void note_move(const Tensor& move, const Tensor& gradient) {
    memory_.last_move = {move};
    memory_.last_gradient = {gradient};
  }

  // A move without positive curvature is left out, or the next direction might lead uphill.
  void remember(const Tensor& gradient, std::int64_t history_size) {
    const Tensor change = gradient - memory_.last_gradient[0];
    if (inner(change, memory_.last_move[0]).item<double>() > 1e-10) {
      memory_.moves.push_back(memory_.last_move[0]);
      memory_.changes.push_back(change);
    }
    const std::int64_t excess = std::max<std::int64_t>(std::ssize(memory_.moves) - history_size, 0);
    for (Vectors* list : {&memory_.moves, &memory_.changes}) list->erase(list->begin(), list->begin() + excess);
    curvatures_.erase(curvatures_.begin(), curvatures_.begin() + std::min(excess, std::ssize(curvatures_)));
  }

  // The two-loop recursion, which multiplies by the inverse Hessian that the memory implies.
  Tensor direction_from(const Tensor& gradient) {
    const auto& [moves, changes, last_move, last_gradient] = memory_;
    for (std::size_t i = curvatures_.size(); i < moves.size(); ++i) curvatures_.push_back(inner(moves[i], changes[i]));
    Tensor direction = -gradient;
    Vectors shares(moves.size());
    for (std::size_t i = moves.size(); i-- > 0;) {
      shares[i] = inner(moves[i], direction) / curvatures_[i];
      direction -= shares[i] * changes[i];
    }
    if (!moves.empty()) direction *= curvatures_.back() / inner(changes.back(), changes.back());
    for (std::size_t i = 0; i < moves.size(); ++i) {
      direction += (shares[i] - inner(changes[i], direction) / curvatures_[i]) * moves[i];
    }
    return direction;
  }

  void forget() override {
    memory_ = {};
    curvatures_.clear();
  }

  static std::int64_t size_of_all(const Vectors& parameters) {
    std::int64_t size = 0;
    for (const Tensor& parameter : parameters) size += parameter.numel();
    return size;
  }

  TensorDict state_dict(const Vectors& parameters) const override {
    const Tensor none = zeros({0, size_of_all(parameters)}, {.dtype = parameters[0].dtype()});
    TensorDict state;
    for (const auto& [key, list] : kLists) state.set(key, (memory_.*list).empty() ? none : stack(memory_.*list));
    return state;
  }

  void load_state_dict(const Vectors& parameters, const TensorDict& state) override {
    const std::int64_t size = size_of_all(parameters);
    Memory memory;
    for (const auto& [key, list] : kLists) {
      const Tensor& rows = state.at(key);
      if (rows.ndim() != 2 || rows.size(1) != size) {
        fail<ShapeError>("LBFGS::load_state_dict: '", key, "' is stored as ", rows.shape(), ", but must be rows of ",
                         size);
      }
      for (std::int64_t i = 0; i < rows.size(0); ++i) (memory.*list).push_back(rows.select(0, i).clone());
    }
    if (memory.moves.size() != memory.changes.size() || memory.last_move.size() != memory.last_gradient.size() ||
        memory.last_move.size() > 1) {
      fail<ShapeError>("LBFGS::load_state_dict: the stored moves and gradients do not pair up");
    }
    forget();
    memory_ = std::move(memory);
  }

  Memory memory_;
  Vectors curvatures_;  // each move times its change, as far as they have been computed
};

}  // namespace

LBFGS::LBFGS(const LBFGSOptions& options)
    : Optimizer(std::make_unique<Lbfgs>(), {{"lr", options.lr},
                                            {"max_iter", options.max_iter},
                                            {"max_eval", options.max_eval},
                                            {"tolerance_grad", options.tolerance_grad},
                                            {"tolerance_change", options.tolerance_change},
                                            {"history_size", options.history_size},
                                            {"strong_wolfe", options.strong_wolfe}}) {}

LBFGS::LBFGS(const Parameters& parameters, const LBFGSOptions& options) : LBFGS(options) { set_parameters(parameters); }

}  // namespace reel::optim
