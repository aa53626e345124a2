#include <reel/repl/internal/compiler/object_code.h>

#include <reel/repl/internal/protocol.h>

#include <dlfcn.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <map>
#include <stdexcept>

namespace reel::repl {
namespace {

using llvm::GlobalValue;

llvm::PointerType* pointer_type(llvm::Module& module) { return llvm::PointerType::getUnqual(module.getContext()); }

// With the initialisers under a function of ours, an exception in one can be caught.
void add_entry(llvm::Module& module, const std::string& name, const std::string& body_name) {
  auto* type = llvm::FunctionType::get(llvm::Type::getVoidTy(module.getContext()), {pointer_type(module)}, false);
  auto* entry = llvm::Function::Create(type, GlobalValue::ExternalLinkage, name, module);
  entry->setUWTableKind(llvm::UWTableKind::Default);
  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(module.getContext(), "", entry));
  if (llvm::GlobalVariable* list = module.getGlobalVariable("llvm.global_ctors")) {
    std::multimap<std::uint64_t, llvm::Function*> by_priority;
    for (const llvm::Use& item : list->getInitializer()->operands()) {
      const auto* fields = llvm::cast<llvm::Constant>(item.get());
      by_priority.emplace(llvm::cast<llvm::ConstantInt>(fields->getOperand(0))->getZExtValue(),
                          llvm::cast<llvm::Function>(fields->getOperand(1)));
    }
    list->eraseFromParent();
    for (const auto& [priority, initialiser] : by_priority) {
      initialiser->setComdat(nullptr);
      builder.CreateCall(initialiser);
    }
  }
  if (llvm::Function* body = module.getFunction(body_name)) {
    body->setLinkage(GlobalValue::InternalLinkage);
    builder.CreateCall(body, {entry->getArg(0)});
  }
  builder.CreateRetVoid();
}

// To Clang all inputs are one file, so what is `static` must exist once for all modules. It defines such a thing again
// in each that uses it.
void share_internal_names(llvm::Module& module, const std::string& body_name, std::set<std::string>& defined) {
  for (llvm::GlobalVariable& variable : module.globals()) {
    const llvm::StringRef name = variable.getName();
    if (!variable.hasInternalLinkage() || !name.starts_with("_Z") || name.contains(body_name)) continue;
    variable.setLinkage(GlobalValue::ExternalLinkage);
    if (defined.insert(name.str()).second) continue;
    variable.setInitializer(nullptr);
    variable.setConstant(false);
    variable.setComdat(nullptr);
  }
  for (llvm::Function& function : module) {
    const llvm::StringRef name = function.getName();
    if (function.hasInternalLinkage() && name.starts_with("_Z") && !name.contains(body_name))
      function.setLinkage(GlobalValue::WeakODRLinkage);
  }
}

// The linker would drop a second copy of an inline function but keep its unwind table, which then hides the others
// from the unwinder. So a later module may only inline it.
void leave_out_copies(llvm::Module& module, const std::set<std::string>& defined) {
  for (llvm::Function& function : module) {
    if (function.isDeclaration() || !function.isWeakForLinker() || !defined.contains(function.getName().str()))
      continue;
    const bool has_alias = llvm::any_of(function.users(), llvm::IsaPred<llvm::GlobalAlias>);
    function.setLinkage(has_alias ? GlobalValue::InternalLinkage : GlobalValue::AvailableExternallyLinkage);
    function.setComdat(nullptr);
  }
}

// Destructors are registered under the engine's handle, so that it can run them.
void use_session_handle(llvm::Module& module) {
  llvm::GlobalVariable* handle = module.getGlobalVariable("__dso_handle");
  if (handle == nullptr) return;
  handle->setName(kSessionHandle);
  handle->setVisibility(GlobalValue::DefaultVisibility);
  handle->setDSOLocal(false);
}

// Linked code can only emulate thread-local variables, but std::call_once and std::async use the C++ library's real
// ones. The engine is asked for their addresses.
void look_up_thread_variables(llvm::Module& module) {
  for (llvm::GlobalVariable& variable : module.globals()) {
    if (!variable.isThreadLocal() || !variable.isDeclaration()) continue;
    if (dlsym(RTLD_DEFAULT, variable.getName().str().c_str()) == nullptr) continue;
    const auto address_of = module.getOrInsertFunction(kThreadVariable, pointer_type(module), pointer_type(module));
    for (llvm::User* user : llvm::make_early_inc_range(variable.users())) {
      auto* access = llvm::dyn_cast<llvm::CallInst>(user);
      if (access == nullptr || access->getIntrinsicID() != llvm::Intrinsic::threadlocal_address) continue;
      llvm::IRBuilder<> builder(access);
      llvm::CallInst* call = builder.CreateCall(address_of, {builder.CreateGlobalString(variable.getName())});
      call->setDoesNotThrow();
      access->replaceAllUsesWith(call);
      access->eraseFromParent();
    }
  }
}

bool is_checkpoint(const llvm::CallBase& call) {
  const llvm::Function* callee = call.getCalledFunction();
  if (callee == nullptr || !callee->isDeclaration() || callee->isIntrinsic() || call.isMustTailCall()) return false;
  const bool is_arithmetic = call.onlyReadsMemory() || call.onlyWritesMemory() || call.onlyAccessesArgMemory();
  return !is_arithmetic && !callee->getName().starts_with("__") && !callee->getName().starts_with("_Unwind");
}

// Each call that leaves the module first asks the engine for its callee. After Ctrl-C, a call that may throw is given
// one that does, and so unwinds by the path that was compiled for it.
void add_checkpoints(llvm::Module& module) {
  llvm::Type* flag = llvm::Type::getInt32Ty(module.getContext());
  const auto checkpoint = module.getOrInsertFunction(kCheckpoint, pointer_type(module), pointer_type(module), flag);
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
      if (call == nullptr || !is_checkpoint(*call)) continue;
      const bool may_throw = !call->doesNotThrow() && !function.doesNotThrow();
      llvm::IRBuilder<> builder(call);
      llvm::CallInst* callee = builder.CreateCall(checkpoint, {call->getCalledOperand(), builder.getInt32(may_throw)});
      callee->setDoesNotThrow();
      call->setCalledOperand(callee);
    }
  }
}

void optimise(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PipelineTuningOptions tuning;
  tuning.SLPVectorization = true;
  llvm::PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2).run(module, modules);
}

}  // namespace

ObjectGenerator::ObjectGenerator() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  llvm::InitializeNativeTargetAsmParser();
  const std::string triple = llvm::sys::getProcessTriple();
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) throw std::runtime_error(error);
  llvm::TargetOptions options;
  options.EmulatedTLS = true;
  options.TrapUnreachable = true;  // undefined behaviour must not run on into other code
  machine_.reset(target->createTargetMachine(triple, "", "", options, llvm::Reloc::PIC_));
}

ObjectGenerator::~ObjectGenerator() = default;

std::string ObjectGenerator::generate(llvm::Module& module, const std::string& entry, const std::string& body) {
  add_entry(module, entry, body);
  share_internal_names(module, body, defined_);
  leave_out_copies(module, defined_);
  use_session_handle(module);
  look_up_thread_variables(module);
  optimise(module, *machine_);
  add_checkpoints(module);
  for (const llvm::Function& function : module) {
    if (!function.isDeclarationForLinker() && function.isWeakForLinker()) defined_.insert(function.getName().str());
  }

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream out(object);
  llvm::legacy::PassManager passes;
  if (machine_->addPassesToEmitFile(passes, out, nullptr, llvm::CodeGenFileType::ObjectFile)) return "";
  passes.run(module);
  return std::string(object);
}

}  // namespace reel::repl
