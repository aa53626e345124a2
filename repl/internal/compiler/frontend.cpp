#include <reel/repl/internal/compiler/frontend.h>

#include <reel/repl/internal/compiler/names.h>
#include <reel/repl/internal/compiler/object_code.h>
#include <reel/repl/internal/compiler/scope.h>
#include <reel/repl/internal/prelude_text.h>

#include <clang/AST/ASTConsumer.h>
#include <clang/Basic/DiagnosticSema.h>
#include <clang/Basic/Version.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendActions.h>
#include <clang/Frontend/Utils.h>
#include <clang/Interpreter/Interpreter.h>
#include <clang/Sema/Sema.h>
#include <clang/Sema/TemplateInstCallback.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <stdexcept>

namespace reel::repl {
namespace {

using Clock = std::chrono::steady_clock;

// The interpreter's name for the text of each parse starts so.
constexpr llvm::StringLiteral kInputName = "input_line_";
constexpr const char* kAssignInstead = "; to change the earlier variable, assign to it without a type";

std::vector<const char*> pointers_to(const std::vector<std::string>& words) {
  std::vector<const char*> pointers;
  pointers.reserve(words.size());
  for (const std::string& word : words) pointers.push_back(word.c_str());
  return pointers;
}

template <class T>
T value_or_throw(llvm::Expected<T> result) {
  if (!result) throw std::runtime_error(llvm::toString(result.takeError()));
  return std::move(*result);
}

struct AllDependencies : clang::DependencyCollector {
  bool needSystemDependencies() override { return true; }
};

// Once it has finished one module, the code generator ignores what the precompiled header offers it.
class HeaderForwarder : public clang::ASTConsumer {
 public:
  explicit HeaderForwarder(clang::ASTConsumer& generator) : generator_(generator) {}
  void HandleInterestingDecl(clang::DeclGroupRef group) override { generator_.HandleTopLevelDecl(group); }

 private:
  clang::ASTConsumer& generator_;
};

Diagnostic::Remedy remedy_for(unsigned id) {
  switch (id) {
    case clang::diag::err_capture_default_non_local: return Diagnostic::Remedy::drop_capture_default;
    case clang::diag::err_capture_non_automatic_variable: return Diagnostic::Remedy::capture_by_name;
    case clang::diag::err_invalid_declarator_scope:
    case clang::diag::err_template_spec_redecl_out_of_scope:
    case clang::diag::err_explicit_instantiation_out_of_scope:
    case clang::diag::err_deduction_guide_wrong_scope: return Diagnostic::Remedy::place_globally;
    default: return Diagnostic::Remedy::none;
  }
}

// Passes each message on at once, since Clang may crash before the next.
class Reporter : public clang::DiagnosticConsumer {
 public:
  std::function<void(const Diagnostic&)> report;
  Span span;

  void HandleDiagnostic(clang::DiagnosticsEngine::Level level, const clang::Diagnostic& info) override {
    DiagnosticConsumer::HandleDiagnostic(level, info);
    const bool is_about_showing =
        info.getID() == clang::diag::warn_unused_comma_left_operand || info.getID() == clang::diag::warn_unused_expr;
    if (!report || is_about_showing) return;
    llvm::SmallString<256> text;
    info.FormatDiagnostic(text);
    Diagnostic diagnostic{.text = without_cells(std::string(text)), .remedy = remedy_for(info.getID())};
    if (level == clang::DiagnosticsEngine::Warning) diagnostic.level = Diagnostic::Level::warning;
    if (level < clang::DiagnosticsEngine::Warning) diagnostic.level = Diagnostic::Level::note;
    if (info.getID() == clang::diag::warn_uninit_self_reference_in_init ||
        info.getID() == clang::diag::err_auto_variable_cannot_appear_in_own_initializer) {
      diagnostic.text += kAssignInstead;
    }
    if (diagnostic.text.starts_with("void function '__reel_run_"))
      diagnostic.text = "there is no function to return from";
    if (info.getLocation().isValid()) locate(diagnostic, info.getLocation(), info.getSourceManager());
    report(diagnostic);
  }

  void locate(Diagnostic& diagnostic, clang::SourceLocation location, const clang::SourceManager& sources) const {
    auto [file, offset] = sources.getDecomposedLoc(sources.getFileLoc(location));
    const llvm::StringRef text = sources.getBufferData(file);
    diagnostic.in_input = sources.getBufferName(sources.getComposedLoc(file, 0)).starts_with(kInputName);
    if (diagnostic.in_input && text.starts_with(span.wrapped)) {
      // The code around the user's is no place to point at.
      if (diagnostic.level == Diagnostic::Level::note && offset < span.begin) return;
      offset = std::clamp<std::size_t>(offset, span.begin, span.end);
      diagnostic.offset = offset - span.begin;
    } else {
      diagnostic.remedy = Diagnostic::Remedy::none;
    }
    const clang::PresumedLoc place = sources.getPresumedLoc(sources.getComposedLoc(file, offset));
    if (place.isInvalid()) return;
    diagnostic.place = {place.getFilename(), static_cast<int>(place.getLine()), static_cast<int>(place.getColumn())};
    diagnostic.source_line = text.substr(offset - (place.getColumn() - 1)).split('\n').first;
  }
};

// Charges each template with the time of its own instances, less that of those which they cause.
class TemplateClock : public clang::TemplateInstantiationCallback {
 public:
  void initialize(const clang::Sema& /*sema*/) override {}
  void finalize(const clang::Sema& /*sema*/) override {}

  void atTemplateBegin(const clang::Sema& /*sema*/, const clang::Sema::CodeSynthesisContext& step) override {
    charge();
    const auto* named = llvm::dyn_cast_or_null<clang::NamedDecl>(step.Entity);
    const bool counts = named != nullptr && step.Kind == clang::Sema::CodeSynthesisContext::TemplateInstantiation;
    TemplateCost* enclosing = open_.empty() ? nullptr : open_.back();
    open_.push_back(counts ? &costs_[template_name(*named)] : enclosing);
    if (counts) ++open_.back()->instances;
  }

  void atTemplateEnd(const clang::Sema& /*sema*/, const clang::Sema::CodeSynthesisContext& /*step*/) override {
    charge();
    if (!open_.empty()) open_.pop_back();
  }

  std::vector<TemplateCost> costs() const {
    std::vector<TemplateCost> all;
    all.reserve(costs_.size());
    for (const auto& [name, cost] : costs_) all.push_back({name, cost.instances, cost.seconds});
    return all;
  }

 private:
  void charge() {
    const Clock::time_point now = Clock::now();
    if (!open_.empty() && open_.back() != nullptr)
      open_.back()->seconds += std::chrono::duration<double>(now - last_).count();
    last_ = now;
  }

  std::map<std::string, TemplateCost> costs_;
  std::vector<TemplateCost*> open_;
  Clock::time_point last_;
};

std::string line_directive(const Place& place) {
  std::string text = "\n#line " + std::to_string(place.line) + " \"";
  llvm::raw_string_ostream(text).write_escaped(place.file);
  return text + "\"\n" + std::string(place.column - 1, ' ');
}

Span wrap(const Request& request, const std::string& number) {
  const std::string function =
      "namespace __prompt { extern \"C\" void __reel_run_" + number + "(::reel::detail::prompt::Display& __display) {";
  std::string before;
  std::string after;
  switch (request.role) {
    case Role::directive: break;
    case Role::global: before = "using namespace __prompt;", after = ";"; break;
    case Role::declaration:
      before = "namespace __prompt { namespace __cell" + number + " {", after = "; using __end = void; }}";
      break;
    case Role::statement: before = function, after = ";}}"; break;
    case Role::expression: before = function + " __display, (", after = ");}}"; break;
  }
  before += line_directive(request.place);
  return {before + request.text + '\n' + after + '\n', before.size(), before.size() + request.text.size()};
}

}  // namespace

std::string clang_version() { return clang::getClangFullVersion(); }

std::vector<std::string> precompile(std::vector<std::string> arguments, const std::string& header,
                                    const std::string& output) {
  arguments.insert(arguments.begin(), "clang++");
  // With the headers' text inside it, a session outlasts a change to them.
  for (const char* flag : {"-fincremental-extensions", "-fno-pch-timestamp", "-fmodules-embed-all-files"})
    arguments.insert(arguments.end(), {"-Xclang", flag});
  arguments.insert(arguments.end(), {"-fpch-instantiate-templates", "-x", "c++-header", header});
  std::shared_ptr<clang::CompilerInvocation> invocation = clang::createInvocation(pointers_to(arguments));
  if (invocation == nullptr) return {};
  invocation->getFrontendOpts().ProgramAction = clang::frontend::GeneratePCH;
  invocation->getFrontendOpts().OutputFile = output;
  clang::CompilerInstance compiler;
  compiler.setInvocation(std::move(invocation));
  compiler.createDiagnostics();
  const auto dependencies = std::make_shared<AllDependencies>();
  compiler.addDependencyCollector(dependencies);
  clang::GeneratePCHAction action;
  if (!compiler.ExecuteAction(action)) return {};
  return dependencies->getDependencies().vec();
}

class Frontend::Impl {
 public:
  explicit Impl(const std::vector<std::string>& arguments) {
    clang::IncrementalCompilerBuilder builder;
    builder.SetCompilerArgs(pointers_to(arguments));
    std::unique_ptr<clang::CompilerInstance> compiler = value_or_throw(builder.CreateCpp());
    compiler->getDiagnostics().setClient(&reporter_, false);
    interpreter_ = value_or_throw(clang::Interpreter::create(std::move(compiler)));
    if (context().getExternalSource() == nullptr ||
        parse("using namespace reel; using namespace reel::indexing; namespace __prompt {}") == nullptr) {
      throw std::runtime_error("the precompiled headers cannot be read");
    }
    forwarder_.emplace(interpreter_->getCompilerInstance()->getASTConsumer());
    context().getExternalSource()->StartTranslationUnit(&*forwarder_);
    scope_.emplace(context(), [this](clang::FunctionDecl* newer, clang::FunctionDecl* older) {
      return sema().IsOverload(newer, older, false);
    });
  }

  Compiled compile(const Request& request, std::function<void(const Diagnostic&)> report) {
    const std::string number = std::to_string(++pieces_);
    reporter_.report = std::move(report);
    reporter_.span = wrap(request, number);
    auto& callbacks = sema().TemplateInstCallbacks;
    if (request.time_templates) callbacks.push_back(std::make_unique<TemplateClock>());
    clang::PartialTranslationUnit* unit = parse(reporter_.span.wrapped);
    if (unit == nullptr) return {};

    Compiled compiled{.entry = "__reel_start_" + number};
    if (request.time_templates) compiled.templates = static_cast<TemplateClock&>(*callbacks.back()).costs();
    callbacks.clear();
    const clang::VarDecl* premature =
        scope_->survey(*unit->TUPart, request.role, reporter_.span, sema().getPreprocessor(), compiled);
    if (premature != nullptr) {
      Diagnostic error{.text =
                           "'" + premature->getNameAsString() + "' is used in its own initialiser" + kAssignInstead};
      reporter_.locate(error, premature->getLocation(), context().getSourceManager());
      reporter_.report(error);
      return {};
    }
    const std::unique_ptr<llvm::Module> module = std::move(unit->TheModule);
    const Clock::time_point start = Clock::now();
    compiled.object = generator_.generate(*module, compiled.entry, "__reel_run_" + number);
    compiled.optimising_seconds = std::chrono::duration<double>(Clock::now() - start).count();
    return compiled;
  }

  void conclude(bool publishes) { scope_->conclude(publishes); }

  std::vector<std::string> look_up(const Request& request) {
    reporter_.report = nullptr;
    const Name& name = request.name;
    const Names names(scope_->prompt());
    const clang::DeclContext* owner = nullptr;
    if (!name.access.empty()) {
      if (name.access == "::") owner = names.find_namespace(name.owner);
      if (owner == nullptr && name.access == "::") owner = names.find_class(name.owner);
      if (owner == nullptr) owner = class_of(name);
      if (owner == nullptr) return {};
    }
    if (request.kind == Request::Kind::complete) return names.complete(owner, name.word);
    if (request.kind == Request::Kind::options) return names.options(owner, name.word);
    return names.help(owner, name.word);
  }

 private:
  clang::ASTContext& context() { return interpreter_->getASTContext(); }
  clang::Sema& sema() { return interpreter_->getCompilerInstance()->getSema(); }

  // The interpreter does not notice an error in a template that is instantiated at the end.
  clang::PartialTranslationUnit* parse(const std::string& text) {
    llvm::Expected<clang::PartialTranslationUnit&> unit = interpreter_->Parse(text);
    if (unit) return sema().getDiagnostics().hasErrorOccurred() ? nullptr : &*unit;
    llvm::consumeError(unit.takeError());
    return nullptr;
  }

  // The class that a member access looks in. The expression is not run.
  const clang::DeclContext* class_of(const Name& name) {
    const std::string operand = (name.access == "->" ? "*(" : "(") + name.owner + ")";
    const std::string type = name.access == "::" ? name.owner : "decltype(" + operand + ")";
    if (parse("namespace __prompt { using __owner = " + type + "; }") == nullptr) return nullptr;
    const auto* alias = scope_->prompt().lookup(&context().Idents.get("__owner")).find_first<clang::TypedefNameDecl>();
    if (alias == nullptr) return nullptr;
    const clang::QualType found = alias->getUnderlyingType().getNonReferenceType();
    return sema().isCompleteType(alias->getLocation(), found) ? found->getAsTagDecl() : nullptr;
  }

  ObjectGenerator generator_;  // first, since it sets up the target that the interpreter asks for
  Reporter reporter_;
  std::unique_ptr<clang::Interpreter> interpreter_;
  std::optional<HeaderForwarder> forwarder_;
  std::optional<Scope> scope_;
  int pieces_ = 0;
};

Frontend::Frontend(const std::vector<std::string>& arguments) : impl_(std::make_unique<Impl>(arguments)) {}
Frontend::~Frontend() = default;

Compiled Frontend::compile(const Request& request, std::function<void(const Diagnostic&)> report) {
  return impl_->compile(request, std::move(report));
}

void Frontend::conclude(bool publishes) { impl_->conclude(publishes); }
std::vector<std::string> Frontend::look_up(const Request& request) { return impl_->look_up(request); }

}  // namespace reel::repl
