// Every op, by name.
#include <reel/core/backend.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/more_ops.h>

#include <map>
#include <mutex>

namespace reel {
namespace {

class Catalogue {
 public:
  Catalogue() {
    using namespace detail;
    for (const auto family :
         {activation_ops, arithmetic_ops,  arranging_ops,    attention_ops, comparison_ops, convolution_ops,
          copy_ops,       creation_ops,    distribution_ops, fused_ops,     gathering_ops,  interpolation_ops,
          joining_ops,    linalg_ops,      loss_ops,         math_ops,      matrix_ops,     normalization_ops,
          pooling_ops,    product_ops,     quantization_ops, random_ops,    range_ops,      recurrent_ops,
          reduction_ops,  requirement_ops, rounding_ops,     scan_ops,      selection_ops,  sorting_ops,
          update_ops,     view_ops}) {
      for (Op& op : family()) builtin_.push_back(&add(std::move(op)));
    }
  }

  const std::vector<const Op*>& builtin() const { return builtin_; }

  Op& add(Op&& op) {
    if (op.name.empty() || op.infer == nullptr)
      fail<ValueError>("declare_op: '", op.name, "' needs a name and a shape rule");
    const std::string name = op.name;
    const std::scoped_lock lock(mutex_);
    const auto [entry, is_new] = ops_.try_emplace(name, std::move(op));
    if (!is_new) fail<ValueError>("declare_op: there is an op named '", name, "' already");
    return entry->second;
  }

  Op& find(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    const auto found = ops_.find(name);
    if (found == ops_.end()) fail<ValueError>("there is no op named '", name, "'");
    return found->second;
  }

  std::vector<const Op*> all() {
    const std::scoped_lock lock(mutex_);
    std::vector<const Op*> result;
    result.reserve(ops_.size());
    for (const auto& [name, op] : ops_) result.push_back(&op);
    return result;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Op> ops_;
  std::vector<const Op*> builtin_;
};

Catalogue& catalogue() {
  static auto* const instance = new Catalogue;  // outlives users' global tensors
  return *instance;
}

// Whoever gets hold of a built-in op finds its CPU kernel in place, so the dispatcher never has to check.
Catalogue& loaded_catalogue() {
  find_backend(DeviceType::cpu);
  return catalogue();
}

}  // namespace

const Op& declare_op(Op op) {
  op.formula = {};  // formulas are compiled together, so a wrong one would break the rest
  return catalogue().add(std::move(op));
}

const Op& find_op(const std::string& name) { return loaded_catalogue().find(name); }
const Op& detail::find_builtin(const char* name) { return find_op(name); }
const std::vector<const Op*>& detail::builtin_ops() { return loaded_catalogue().builtin(); }
std::vector<const Op*> all_ops() { return loaded_catalogue().all(); }

void set_kernel(const std::string& op, DeviceType device, const Kernel& kernel) {
  catalogue().find(op).kernels[static_cast<int>(device)] = kernel;
}

}  // namespace reel
