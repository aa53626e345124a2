// A session's plans, which its threads share.
#pragma once

#include <reel/graph/internal/builder.h>
#include <reel/graph/internal/conditions.h>
#include <reel/graph/internal/plan.h>
#include <reel/graph/session.h>

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

namespace reel::graph::detail {

using Given = std::span<const Tensor* const>;

/// A plan, with the inputs that it is for.
struct Specialization {
  bool fits(Given inputs) const;

  std::vector<Form> forms;
  std::vector<Tensor> values;        ///< On the CPU, of the inputs that decide a shape; the others are undefined.
  std::shared_ptr<const Plan> plan;  ///< None if the graph has to run op by op.
};

class PlanCache {
 public:
  PlanCache(const Definition& graph, const SessionOptions& options) : graph_(graph), options_(options) {}

  /// Finds or makes the plan for these inputs. Making one runs the graph. If that run must not be repeated, since it
  /// has drawn or written, its outputs are put in `outputs`, and the result may be null.
  std::shared_ptr<const Specialization> get(Given inputs, std::vector<Tensor>& outputs);

  std::int64_t plans_made() const { return made_; }

 private:
  std::shared_ptr<const Specialization> find(Given inputs);
  std::shared_ptr<const Specialization> make(Given inputs, std::vector<Tensor>& outputs);

  const Definition& graph_;
  SessionOptions options_;
  std::atomic<std::int64_t> made_ = 0;

  std::mutex list_mutex_;
  std::list<std::shared_ptr<const Specialization>> list_;  // the latest first

  std::mutex making_mutex_;
  ConstantPool pool_;
};

std::vector<Tensor> handles_of(Given tensors);

}  // namespace reel::graph::detail
