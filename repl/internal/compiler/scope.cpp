#include <reel/repl/internal/compiler/scope.h>

#include <reel/repl/internal/compiler/names.h>

#include <clang/AST/ASTContext.h>
#include <clang/AST/ASTMutationListener.h>
#include <clang/AST/Attr.h>
#include <clang/AST/DeclContextInternals.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/Basic/SourceManager.h>
#include <clang/Index/IndexDataConsumer.h>
#include <clang/Index/IndexingAction.h>

#include <map>
#include <set>
#include <utility>

namespace reel::repl {
namespace {

using clang::Decl;
using clang::DeclContext;
using clang::NamedDecl;
using clang::NamespaceDecl;
using llvm::dyn_cast;
using llvm::isa;

bool is_cell(const DeclContext& context) {
  const auto* space = dyn_cast<NamespaceDecl>(&context);
  return space != nullptr && space->getName().starts_with("__cell");
}

bool is_end_of_cell(const NamedDecl& decl) { return decl.getIdentifier() != nullptr && decl.getName() == "__end"; }

clang::FunctionDecl* function_of(NamedDecl* decl) { return decl->getUnderlyingDecl()->getAsFunction(); }

std::vector<NamedDecl*> named_like(const NamedDecl& decl, const DeclContext& context) {
  const DeclContext::lookup_result found = context.lookup(decl.getDeclName());
  return {found.begin(), found.end()};
}

void enter(NamedDecl* decl, DeclContext& context) {
  if (!llvm::is_contained(named_like(*decl, context), decl)) context.makeDeclVisibleInContext(decl);
}

void strike(NamedDecl* decl, DeclContext& context) {
  if (!llvm::is_contained(named_like(*decl, context), decl)) return;
  context.getPrimaryContext()->buildLookup()->find(decl->getDeclName())->second.remove(decl);
}

// The one declaration that stands for a template, its instances and all redeclarations.
const Decl* key_of(const Decl* decl) {
  if (const auto* instance = dyn_cast<clang::ClassTemplateSpecializationDecl>(decl))
    decl = instance->getSpecializedTemplate();
  if (const auto* instance = dyn_cast<clang::VarTemplateSpecializationDecl>(decl))
    decl = instance->getSpecializedTemplate();
  if (const auto* function = dyn_cast<clang::FunctionDecl>(decl); function && function->getPrimaryTemplate())
    decl = function->getPrimaryTemplate();
  if (const auto* pattern = dyn_cast<clang::TemplateDecl>(decl); pattern && pattern->getTemplatedDecl())
    decl = pattern->getTemplatedDecl();
  return decl->getCanonicalDecl();
}

// Whether the declaration brings a name of its own into the context that it is written in.
bool introduces_name(const NamedDecl& decl) {
  if (isa<clang::UsingDirectiveDecl, clang::VarDecl>(decl) && decl.isImplicit()) return false;
  if (isa<clang::BaseUsingDecl, clang::CXXDeductionGuideDecl>(decl)) return false;
  if (decl.getDeclName().isEmpty() || is_end_of_cell(decl)) return false;
  if (decl.getDeclContext() != decl.getLexicalDeclContext() || decl.getMostRecentDecl() != &decl) return false;
  return isa<clang::TemplateDecl>(decl) || key_of(&decl) == decl.getCanonicalDecl();
}

bool lacks_definition(const Decl* decl) {
  if (const clang::FunctionDecl* function = decl->getAsFunction())
    return !function->isImplicit() && !function->isDefined() && !function->isPureVirtual() && !function->isDefaulted();
  if (const auto* variable = dyn_cast<clang::VarDecl>(decl)) return variable->hasDefinition() == 0;
  const auto* record = dyn_cast<clang::CXXRecordDecl>(key_of(decl));
  if (record == nullptr || record->isImplicit()) return false;
  return !record->hasDefinition() || llvm::any_of(record->getDefinition()->decls(), lacks_definition);
}

Entity entity_of(NamedDecl& decl) {
  Entity entity{.name = decl.getNameAsString()};
  if (isa<clang::VarDecl, clang::BindingDecl>(decl)) {
    const auto* variable = dyn_cast<clang::VarDecl>(&decl);
    entity.kind = variable != nullptr && variable->isConstexpr() ? Entity::Kind::constant : Entity::Kind::variable;
    entity.type = type_name(decl);
  } else if (decl.getAsFunction() != nullptr) {
    entity.kind = Entity::Kind::function;
  } else if (isa<clang::TypeDecl, clang::TemplateDecl, clang::EnumConstantDecl, clang::NamespaceAliasDecl>(decl)) {
    entity.kind = Entity::Kind::type;
  }
  return entity;
}

struct Occurrences : clang::index::IndexDataConsumer {
  std::function<void(const Decl* decl, clang::SourceLocation location, const Decl* user)> note;

  bool handleDeclOccurrence(const Decl* decl, clang::index::SymbolRoleSet roles,
                            llvm::ArrayRef<clang::index::SymbolRelation> /*relations*/, clang::SourceLocation location,
                            ASTNodeInfo node) override {
    const bool is_use = (roles & static_cast<unsigned>(clang::index::SymbolRole::Reference)) != 0;
    note(decl, location, is_use ? node.Parent : nullptr);
    return true;
  }
};

}  // namespace

class Scope::Impl : public clang::ASTMutationListener {
 public:
  Impl(clang::ASTContext& context, IsOverload is_overload)
      : context_(context),
        is_overload_(std::move(is_overload)),
        prompt_(context.getTranslationUnitDecl()->lookup(&context.Idents.get("__prompt")).find_first<NamespaceDecl>()) {
    context.setASTMutationListener(this);
  }

  DeclContext& prompt() const { return *prompt_; }

  // Called during the parse, before the declaration's body or initialiser.
  void AddedVisibleDecl(const DeclContext* where, const Decl* added) override {
    auto* decl = const_cast<NamedDecl*>(llvm::cast<NamedDecl>(added));
    if (!where->isFileContext() || !decl->getDeclContext()->getRedeclContext()->Equals(where)) return;
    if (!context_.getSourceManager().isInSystemHeader(decl->getLocation())) initialise_now(*decl);
    if (!is_cell(*where) || decl->getFriendObjectKind() != Decl::FOK_None) return;
    DeclContext& cell = const_cast<DeclContext&>(*where);
    if (auto* space = dyn_cast<NamespaceDecl>(decl)) show_earlier_members(*space);
    if (decl->getAsFunction() == nullptr) return;
    // A new overload may call the earlier ones, which it would hide.
    for (NamedDecl* older : named_like(*decl, *prompt_)) {
      const auto replaces_it = [&](NamedDecl* own) { return own != older && replaces(own, older); };
      llvm::any_of(named_like(*decl, cell), replaces_it) ? strike(older, cell) : enter(older, cell);
    }
  }

  const clang::VarDecl* survey(clang::TranslationUnitDecl& part, Role role, const Span& span,
                               clang::Preprocessor& preprocessor, Compiled& compiled) {
    first_new_ = entries_.size();
    replaced_.clear();
    if (role == Role::directive) return nullptr;
    std::vector<const Decl*> written;
    for (Decl* decl : part.noload_decls()) {
      if (!decl->isFromASTFile() && !decl->isImplicit()) written.push_back(decl);
    }
    // The first is the engine's own: `__prompt`, or for a global piece the directive that opens it.
    auto* opening = const_cast<Decl*>(written.front());
    if (role == Role::global) strike(llvm::cast<NamedDecl>(opening), part);
    if (role == Role::declaration)
      collect(*llvm::cast<NamespaceDecl>(*llvm::cast<NamespaceDecl>(opening)->decls_begin()), *prompt_);

    for (std::size_t id = first_new_; id < entries_.size(); ++id) {
      const auto [decl, home] = entries_[id];
      compiled.declared.push_back(entity_of(*decl));
      compiled.declared.back().is_nested = home != prompt_;
      compiled.lacks_definitions |= lacks_definition(decl);
      for (NamedDecl* older : named_like(*decl, *home)) {
        const auto known = ids_.find(key_of(older));
        if (known != ids_.end() && known->second < first_new_ && replaces(decl, older)) replaced_.insert(known->second);
      }
    }
    compiled.replaced.assign(replaced_.begin(), replaced_.end());
    return find_mentions(written, span, preprocessor, compiled.mentions);
  }

  void conclude(bool publishes) {
    for (clang::VarDecl* variable : std::exchange(new_variables_, {})) initialise_no_more(*variable);
    if (!publishes) {
      for (; entries_.size() > first_new_; entries_.pop_back()) {
        hide(entries_.back());
        ids_.erase(key_of(entries_.back().decl));
      }
      return;
    }
    for (const std::size_t id : replaced_) hide(entries_[id]);
    for (std::size_t id = first_new_; id < entries_.size(); ++id) {
      const auto [decl, home] = entries_[id];
      enter(decl, *home);
      if (home != prompt_) continue;
      // A template finds a function of the user's only through the namespaces of its arguments' types.
      if (decl->getAsFunction() != nullptr) {
        for (DeclContext* cell : cells_with_types_) enter(decl, *cell);
      }
      if (isa<clang::TagDecl, clang::ClassTemplateDecl>(decl)) {
        DeclContext* cell = decl->getDeclContext()->getRedeclContext();
        if (cells_with_types_.insert(cell).second) enter_earlier_functions(*cell);
      }
    }
  }

 private:
  struct Entry {
    NamedDecl* decl;
    DeclContext* home;  // where its name is published
  };

  // Clang would put off a `static` or `const` variable's initialiser until some input first used it. The variables
  // behind a structured binding have no names, and are made after it.
  void initialise_now(NamedDecl& decl) {
    const auto mark = [&](clang::ValueDecl* value) {
      auto* variable = llvm::dyn_cast_or_null<clang::VarDecl>(value);
      if (variable == nullptr || variable->isTemplated()) return;
      variable->addAttr(clang::UsedAttr::CreateImplicit(context_));
      new_variables_.push_back(variable);
    };
    if (decl.getKind() == Decl::Var) mark(llvm::cast<clang::VarDecl>(&decl));
    if (auto* binding = dyn_cast<clang::BindingDecl>(&decl)) new_bindings_.push_back(binding);
    if (!is_end_of_cell(decl)) return;
    for (const clang::BindingDecl* binding : std::exchange(new_bindings_, {})) {
      mark(binding->getDecomposedDecl());
      if (binding->getBinding() != nullptr) mark(binding->getHoldingVar());
    }
  }

  // Each module that uses a variable with internal linkage defines it anew, with no guard unless it is `const`.
  void initialise_no_more(clang::VarDecl& variable) {
    if (variable.isExternallyVisible() || variable.getType().isConstQualified() || variable.getTLSKind() != 0) return;
    variable.addAttr(clang::NoDestroyAttr::CreateImplicit(context_));
    if (!variable.hasConstantInitialization()) variable.setInit(nullptr);
  }

  bool replaces(NamedDecl* newer, NamedDecl* older) const {
    if (isa<clang::UsingDirectiveDecl>(newer)) return false;
    if (function_of(newer) == nullptr || function_of(older) == nullptr) return true;
    return !is_overload_(function_of(newer), function_of(older));
  }

  static NamespaceDecl* earlier_namespace(const NamespaceDecl& space, const DeclContext& home) {
    auto* found = home.lookup(space.getDeclName()).find_first<NamespaceDecl>();
    return found != nullptr && !found->Equals(&space) ? found : nullptr;
  }

  // To the user, a namespace of the same name is the same one.
  void show_earlier_members(NamespaceDecl& space) {
    NamespaceDecl* earlier = earlier_namespace(space, *prompt_);
    if (earlier == nullptr) return;
    auto* directive = clang::UsingDirectiveDecl::Create(context_, &space, {}, {}, {}, {}, earlier, prompt_);
    directive->setImplicit();
    space.addDecl(directive);
  }

  void collect(DeclContext& written, DeclContext& home) {
    for (Decl* decl : written.decls()) {
      auto* space = dyn_cast<NamespaceDecl>(decl);
      auto* inner = dyn_cast<DeclContext>(decl);
      if (space != nullptr && !space->isAnonymousNamespace()) {
        NamespaceDecl* earlier = earlier_namespace(*space, home);
        if (earlier == nullptr && space->isFirstDecl()) add(space, home);
        collect(*space, earlier != nullptr ? *earlier : *space->getFirstDecl());
        continue;
      }
      if (auto* named = dyn_cast<NamedDecl>(decl); named != nullptr && introduces_name(*named)) add(named, home);
      if (space != nullptr || (inner != nullptr && inner->isTransparentContext())) collect(*inner, home);
    }
  }

  void add(NamedDecl* decl, DeclContext& home) {
    ids_[key_of(decl)] = entries_.size();
    entries_.push_back({decl, &home});
  }

  void hide(const Entry& entry) {
    strike(entry.decl, *entry.home);
    strike(entry.decl, *entry.decl->getDeclContext()->getRedeclContext());
    if (entry.decl->getAsFunction() == nullptr) return;
    for (DeclContext* cell : cells_with_types_) strike(entry.decl, *cell);
  }

  void enter_earlier_functions(DeclContext& cell) {
    for (const auto [decl, home] : entries_) {
      if (home == prompt_ && decl->getAsFunction() != nullptr && llvm::is_contained(named_like(*decl, *home), decl))
        enter(decl, cell);
    }
  }

  bool replaces_variable(const NamedDecl& decl) const {
    return llvm::any_of(replaced_,
                        [&](std::size_t id) { return entries_[id].decl->getDeclName() == decl.getDeclName(); });
  }

  const clang::VarDecl* find_mentions(const std::vector<const Decl*>& written, const Span& span,
                                      clang::Preprocessor& preprocessor, std::vector<Mention>& mentions) {
    const clang::SourceManager& sources = context_.getSourceManager();
    const clang::FileID input = sources.getFileID(written.front()->getLocation());
    const clang::VarDecl* premature = nullptr;
    std::map<std::size_t, std::size_t> found;
    Occurrences occurrences;
    occurrences.note = [&](const Decl* decl, clang::SourceLocation location, const Decl* user) {
      const auto known = ids_.find(key_of(decl));
      const auto [file, offset] = sources.getDecomposedSpellingLoc(location);
      if (known == ids_.end() || file != input || offset < span.begin) return;
      const NamedDecl& named = *entries_[known->second].decl;
      if (span.wrapped.compare(offset, named.getNameAsString().size(), named.getNameAsString()) == 0)
        found.emplace(offset - span.begin, known->second);
      // A std::function may well call itself.
      if (const auto* variable = dyn_cast<clang::VarDecl>(decl); variable != nullptr && user == decl) {
        if (replaces_variable(named) && type_name(named).find("function<") == std::string::npos) premature = variable;
      }
    };
    clang::index::IndexingOptions options;
    options.IndexFunctionLocals = options.IndexParametersInDeclarations = options.IndexTemplateParameters = true;
    options.IndexMacros = false;
    clang::index::indexTopLevelDecls(context_, preprocessor, written, occurrences, options);
    for (std::size_t id = first_new_; id < entries_.size(); ++id)
      occurrences.note(entries_[id].decl, entries_[id].decl->getLocation(), nullptr);
    for (const auto& [offset, id] : found) mentions.push_back({id, offset});
    return premature;
  }

  clang::ASTContext& context_;
  IsOverload is_overload_;
  NamespaceDecl* prompt_;
  std::vector<Entry> entries_;  // by their numbers
  std::map<const Decl*, std::size_t> ids_;
  std::set<DeclContext*> cells_with_types_;
  // Of the last parse.
  std::vector<clang::VarDecl*> new_variables_;
  std::vector<clang::BindingDecl*> new_bindings_;
  std::size_t first_new_ = 0;
  std::set<std::size_t> replaced_;
};

Scope::Scope(clang::ASTContext& context, IsOverload is_overload)
    : impl_(std::make_unique<Impl>(context, std::move(is_overload))) {}
Scope::~Scope() = default;

const DeclContext& Scope::prompt() const { return impl_->prompt(); }
void Scope::conclude(bool publishes) { impl_->conclude(publishes); }

const clang::VarDecl* Scope::survey(clang::TranslationUnitDecl& part, Role role, const Span& span,
                                    clang::Preprocessor& preprocessor, Compiled& compiled) {
  return impl_->survey(part, role, span, preprocessor, compiled);
}

}  // namespace reel::repl
