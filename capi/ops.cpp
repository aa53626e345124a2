// Ops by name: finding, listing and calling them.
#include <reel/capi/internal/functions.h>
#include <reel/capi/internal/handles.h>
#include <reel/capi/internal/primitives.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <unordered_map>

using namespace reel;
using namespace reel::capi::detail;

namespace {

struct Function {
  struct Form {
    Overload overload;
    Signature signature;
  };

  std::string name;
  std::vector<Form> forms = {};
  std::string text = {};
};

// Functions in the order of their adding. None ever moves.
class Registry final : public Table {
 public:
  void add_overload(const Overload& overload, std::string_view positional) override {
    Results unused;
    Signature signature(positional, [&](Binder& binder) { overload.run(overload, binder, unused); });
    if (!by_name_.contains(overload.name)) {
      Function& added = functions_.emplace_back(Function{overload.name});
      by_name_.emplace(added.name, &added);
    }
    Function& function = *by_name_.at(overload.name);
    function.text +=
        joined({function.text.empty() ? "" : "\n", overload.name, signature.text(), " -> ", overload.results});
    function.forms.push_back({overload, std::move(signature)});
  }

  const Function* find(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found != by_name_.end() ? found->second : nullptr;
  }
  const std::deque<Function>& all() const { return functions_; }

 private:
  std::deque<Function> functions_;
  std::unordered_map<std::string_view, Function*> by_name_;
};

// These never change, so threads read them without a lock. Nor are they destroyed, for the sake of atexit handlers.
const Registry& functions() {
  static const Registry* const registry = [] {
    auto made = std::make_unique<Registry>();
    add_tensor_functions(*made);
    add_network_functions(*made);
    for (const Op* op : all_ops()) {
      if (is_plain_unary(*op) && made->find(op->name) == nullptr) add_plain_unary(*made, *op);
    }
    return made.release();
  }();
  return *registry;
}

// A program may declare an op at any time, so these catch up with the catalogue as they are asked.
class Primitives {
 public:
  std::size_t count() {
    const std::scoped_lock lock(mutex_);
    catch_up();
    return registry_.all().size();
  }

  const Function& at(std::size_t index) {
    const std::scoped_lock lock(mutex_);
    return registry_.all()[index];
  }

  const Function* find(std::string_view name) {
    const std::scoped_lock lock(mutex_);
    if (registry_.find(name) == nullptr) catch_up();
    return registry_.find(name);
  }

 private:
  void catch_up() {
    const std::vector<const Op*> ops = all_ops();
    if (ops.size() == registry_.all().size()) return;
    for (const Op* op : ops) {
      if (registry_.find(joined({kPrimitivePrefix, op->name})) == nullptr) add_primitive(registry_, *op);
    }
  }

  std::mutex mutex_;
  Registry registry_;
};

Primitives& primitives() {
  static auto* const instance = new Primitives;
  return *instance;
}

const Function& function_named(std::string_view name) {
  if (const Function* found = name.starts_with(kPrimitivePrefix) ? primitives().find(name) : functions().find(name))
    return *found;
  const std::string ending = joined({".", name});
  const auto in_module =
      std::ranges::find_if(functions().all(), [&](auto& each) { return each.name.ends_with(ending); });
  const Function* const near =
      in_module != functions().all().end() ? &*in_module : primitives().find(joined({kPrimitivePrefix, name}));
  refuse({"there is no op named '", name, "'; ",
          near != nullptr ? joined({"did you mean '", near->name, "'?"}) : "reel_op_name lists them"},
         REEL_ERROR_VALUE);
}

[[noreturn]] void refuse_arguments(const Function& function, Arguments arguments) {
  std::string lines;
  for (const Function::Form& form : function.forms) {
    Signature::Matches matches;
    std::string problem;
    form.signature.match(arguments, matches, &problem);
    const std::string text = function.name + form.signature.text();
    if (function.forms.size() == 1) refuse({function.name, ": ", problem, "\n  ", text});
    lines += joined({"\n  ", text, ": ", problem});
  }
  refuse({function.name, ": the arguments fit none of its overloads", lines});
}

// Runs the first overload that the arguments fit.
Results call(const Function& function, Arguments arguments) {
  for (const Function::Form& form : function.forms) {
    Signature::Matches matches;
    if (!form.signature.match(arguments, matches, nullptr)) continue;
    Results results;
    try {
      form.signature.call(matches, [&](Binder& binder) { form.overload.run(form.overload, binder, results); });
    } catch (const Refusal& refusal) {
      refuse({function.name, ": ", refusal.what()}, refusal.status());
    }
    return results;
  }
  refuse_arguments(function, arguments);
}

}  // namespace

reel_status reel_call(const char* op, const reel_arg* args, size_t arg_count, reel_tensor** result) {
  return guarded(__func__, [&] {
    if (result != nullptr) *result = nullptr;
    const Function& function = function_named(not_null(op, "op"));
    const bool is_in_place = function.name.ends_with('_');
    if (!is_in_place) not_null(result, "result");
    const Results results = call(function, array_of(args, arg_count, "args"));
    if (result == nullptr || (is_in_place && results.empty())) return;
    if (results.size() != 1)
      refuse({function.name, " gives ", std::to_string(results.size()), " results; use reel_call_all"});
    *result = new_handle(results[0]);
  });
}

reel_status reel_call_all(const char* op, const reel_arg* args, size_t arg_count, reel_tensor** results,
                          size_t capacity, size_t* count) {
  return guarded(__func__, [&] {
    if (count != nullptr) *count = 0;
    std::ranges::fill(array_of(results, capacity, "results"), nullptr);
    not_null(count, "count");
    const Results computed = call(function_named(not_null(op, "op")), array_of(args, arg_count, "args"));
    expect_room(computed.size(), capacity, *count);
    give_handles(computed, results);
  });
}

reel_status reel_op_count(size_t* count) {
  return guarded(__func__, [&] { *not_null(count, "count") = functions().all().size() + primitives().count(); });
}

reel_status reel_op_name(size_t index, const char** name) {
  return guarded(__func__, [&] {
    const char*& result = cleared(name, "name");
    const std::size_t fixed = functions().all().size();
    if (index >= fixed) expect_index(index, fixed + primitives().count(), "ops");
    result = (index < fixed ? functions().all()[index] : primitives().at(index - fixed)).name.c_str();
  });
}

reel_status reel_op_signature(const char* op, const char** signature) {
  return guarded(__func__, [&] {
    const char*& result = cleared(signature, "signature");
    result = function_named(not_null(op, "op")).text.c_str();
  });
}
