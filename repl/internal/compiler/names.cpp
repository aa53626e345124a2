#include <reel/repl/internal/compiler/names.h>

#include <reel/repl/internal/prelude_text.h>

#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclLookups.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/Basic/SourceManager.h>
#include <llvm/ADT/StringExtras.h>

#include <set>

namespace reel::repl {
namespace {

using clang::CXXRecordDecl;
using clang::DeclContext;
using clang::NamedDecl;
using llvm::dyn_cast;
using llvm::isa;
using llvm::StringRef;

constexpr std::size_t kMostOverloads = 12;

// The members that a name leads to.
const DeclContext* inside_of(const NamedDecl* decl) {
  if (const auto* alias = dyn_cast<clang::NamespaceAliasDecl>(decl)) return alias->getNamespace();
  if (const auto* alias = dyn_cast<clang::TypedefNameDecl>(decl)) return alias->getUnderlyingType()->getAsTagDecl();
  if (const auto* pattern = dyn_cast<clang::ClassTemplateDecl>(decl)) decl = pattern->getTemplatedDecl();
  if (const auto* tag = dyn_cast<clang::TagDecl>(decl)) return tag->getDefinition();
  return dyn_cast<clang::NamespaceDecl>(decl);
}

void add_with_bases(const DeclContext* context, std::vector<const DeclContext*>& contexts) {
  if (context == nullptr || llvm::is_contained(contexts, context->getPrimaryContext())) return;
  contexts.push_back(context->getPrimaryContext());
  const auto* record = dyn_cast<CXXRecordDecl>(context);
  if (record == nullptr || !record->hasDefinition()) return;
  for (const clang::CXXBaseSpecifier& base : record->bases()) {
    if (base.getAccessSpecifier() == clang::AS_public) add_with_bases(base.getType()->getAsCXXRecordDecl(), contexts);
  }
}

bool is_offered(const NamedDecl* decl) {
  const auto* record = dyn_cast<CXXRecordDecl>(decl);
  return decl->getAccess() != clang::AS_private && decl->getAccess() != clang::AS_protected &&
         !isa<clang::BaseUsingDecl>(decl) && (record == nullptr || !record->isInjectedClassName());
}

bool is_internal(StringRef name) { return name == "detail" || name == "layer_state" || name.starts_with("_"); }

std::size_t line_start(StringRef text, std::size_t offset) { return text.rfind('\n', offset) + 1; }

// Goes back over the comment lines that stand directly above a line.
std::size_t comment_start(StringRef text, std::size_t line) {
  while (line > 0 && text.substr(line_start(text, line - 1)).ltrim(" \t").starts_with("//"))
    line = line_start(text, line - 1);
  return line;
}

std::string dedented(StringRef text) {
  const std::size_t depth = text.find_first_not_of(' ');
  std::string result;
  for (const StringRef line : llvm::split(text.rtrim(), '\n'))
    result += line.drop_front(std::min({depth, line.find_first_not_of(' '), line.size()})).str() + '\n';
  result.pop_back();
  return result;
}

// A function comes without its body, and a class without its private part, or with no body if it is the system's.
std::string as_written(const NamedDecl& decl) {
  const clang::SourceManager& sources = decl.getASTContext().getSourceManager();
  const auto offset_of = [&](clang::SourceLocation location) {
    return sources.getFileOffset(sources.getExpansionLoc(location));
  };
  const clang::SourceLocation begin = sources.getExpansionLoc(decl.getBeginLoc());
  if (begin.isInvalid()) return "";
  const StringRef text = sources.getBufferData(sources.getFileID(begin));
  const std::size_t first = comment_start(text, line_start(text, offset_of(begin)));
  const auto up_to = [&](std::size_t end) { return dedented(text.slice(first, end)); };
  const clang::FunctionDecl* function = decl.getAsFunction();
  if (function != nullptr && function->doesThisDeclarationHaveABody() && function->getBody() != nullptr)
    return up_to(offset_of(function->getBody()->getBeginLoc())) + ';';
  const std::size_t end = text.find('\n', offset_of(decl.getEndLoc()));
  if (function != nullptr || !isa<clang::TagDecl, clang::ClassTemplateDecl>(decl)) return up_to(end);
  if (sources.isInSystemHeader(begin) && !StringRef(decl.getQualifiedNameAsString()).starts_with("reel::"))
    return up_to(std::min(end, text.find('{', offset_of(decl.getLocation())))) + ';';
  const std::size_t hidden = text.find("\n private:", offset_of(begin));
  return hidden < end ? up_to(hidden) + "\n};" : up_to(end);
}

const NamedDecl* definition_of(const NamedDecl* decl) {
  if (const auto* tag = dyn_cast<clang::TagDecl>(decl); tag != nullptr && tag->getDefinition() != nullptr)
    return tag->getDefinition();
  return isa<clang::FunctionDecl>(decl) ? llvm::cast<NamedDecl>(decl->getCanonicalDecl()) : decl;
}

std::string heading_of(const NamedDecl& decl) {
  const clang::SourceManager& sources = decl.getASTContext().getSourceManager();
  const clang::PresumedLoc place = sources.getPresumedLoc(decl.getLocation());
  std::string name = without_cells(decl.getQualifiedNameAsString());
  if (place.isInvalid()) return name;
  const StringRef file = place.getFilename();
  const std::size_t own = file.rfind("/include/");
  return name + ", from " + (own == StringRef::npos ? file : file.substr(own + StringRef("/include/").size())).str();
}

void add_option_fields(const clang::FunctionDecl& function, std::set<std::string>& fields) {
  for (const clang::ParmVarDecl* parameter : function.parameters()) {
    const CXXRecordDecl* record = parameter->getType().getNonReferenceType()->getAsCXXRecordDecl();
    if (record == nullptr || !record->hasDefinition() || !record->isAggregate()) continue;
    for (const clang::FieldDecl* field : record->getDefinition()->fields()) fields.insert(field->getNameAsString());
  }
}

}  // namespace

std::string type_name(const NamedDecl& variable) {
  clang::QualType type = llvm::cast<clang::ValueDecl>(variable).getType();
  if (type.isNull()) return "auto";
  if (const CXXRecordDecl* record = type->getAsCXXRecordDecl(); record != nullptr && record->isLambda())
    return "lambda";
  // What `auto` stands for is often some class's private alias.
  const bool is_deduced = type->getContainedDeducedType() != nullptr || isa<clang::BindingDecl>(variable);
  if (is_deduced) type = type.getCanonicalType();
  std::string name = without_cells(type.getAsString(variable.getASTContext().getPrintingPolicy()));
  for (const auto& [wordy, plain] :
       {std::pair{"reel::", ""}, {"basic_string<char>", "string"}, {" &", "&"}, {" *", "*"}}) {
    for (std::size_t at = 0; (at = name.find(wordy)) != std::string::npos;) name.replace(at, std::strlen(wordy), plain);
  }
  return name;
}

std::string template_name(const NamedDecl& instance) {
  const auto bare = [](const NamedDecl& decl) {
    const std::string name = decl.getNameAsString();
    return isa<clang::CXXConstructorDecl, clang::CXXDestructorDecl>(decl) ? name.substr(0, name.find('<')) : name;
  };
  std::string name = bare(instance);
  for (const DeclContext* outer = instance.getDeclContext(); outer != nullptr; outer = outer->getParent()) {
    const auto* named = dyn_cast<NamedDecl>(outer);
    if (named != nullptr && !outer->isInlineNamespace() && !named->getDeclName().isEmpty())
      name.insert(0, bare(*named) + "::");
  }
  return without_cells(name);
}

// From the nearest outwards. The global namespace comes last, since the C library's names are seldom what is wanted.
Names::Contexts Names::searched_for(const DeclContext* owner) const {
  Contexts contexts;
  add_with_bases(owner != nullptr ? owner : &prompt_, contexts);
  if (owner != nullptr) return contexts;
  for (const DeclContext* context : {&prompt_, prompt_.getParent()}) {
    for (const auto* directive : context->using_directives())
      add_with_bases(directive->getNominatedNamespace(), contexts);
  }
  add_with_bases(prompt_.getParent(), contexts);
  return contexts;
}

Names::Decls Names::find(const DeclContext* owner, const std::string& name) const {
  const clang::DeclarationName wanted = &prompt_.getParentASTContext().Idents.get(name);
  Decls found;
  for (const DeclContext* context : searched_for(owner)) {
    for (const NamedDecl* decl : context->lookup(wanted)) {
      if (is_offered(decl) || decl->getAccess() == clang::AS_protected) found.push_back(decl->getUnderlyingDecl());
    }
    if (!found.empty()) break;
  }
  return found;
}

// So that help on `Dense` finds `nn::Dense`, and on `reshape` also a member.
Names::Decls Names::find_anywhere(const DeclContext* owner, const std::string& name) const {
  Decls found = find(owner, name);
  if (owner != nullptr) return found;
  for (const char* place : {"nn", "optim", "data", "io", "graph", "autograd", "ml", "plot", "Tensor", "nn::Layer"}) {
    const NamedDecl* outer = found.empty() ? find_path(std::string("reel::") + place) : nullptr;
    if (outer != nullptr) found = find(inside_of(outer), name);
  }
  return found;
}

const NamedDecl* Names::find_path(const std::string& path) const {
  const DeclContext* owner = nullptr;
  const NamedDecl* last = nullptr;
  for (const StringRef word : llvm::split(path, "::")) {
    if (last != nullptr) owner = inside_of(last);
    if (last != nullptr && owner == nullptr) return nullptr;
    if (word.trim().empty()) continue;
    const Decls found = find(owner, word.trim().str());
    if (found.empty()) return nullptr;
    last = found.front();
  }
  return last;
}

const DeclContext* Names::find_namespace(const std::string& path) const {
  if (path.empty()) return prompt_.getParent();
  const NamedDecl* found = find_path(path);
  return llvm::isa_and_nonnull<clang::NamespaceDecl, clang::NamespaceAliasDecl>(found) ? inside_of(found) : nullptr;
}

const DeclContext* Names::find_class(const std::string& path) const {
  const NamedDecl* found = find_path(path);
  return llvm::isa_and_nonnull<clang::TagDecl, clang::ClassTemplateDecl>(found) ? inside_of(found) : nullptr;
}

std::vector<std::string> Names::complete(const DeclContext* owner, const std::string& start) const {
  std::set<std::string> names;
  for (const DeclContext* context : searched_for(owner)) {
    if (context->isTranslationUnit() && !names.empty()) break;
    for (const DeclContext::lookup_result found : context->lookups()) {
      for (const NamedDecl* decl : found) {
        if (decl->getIdentifier() == nullptr || !is_offered(decl)) continue;
        const StringRef name = decl->getName();
        if (name.starts_with(start) && !is_internal(name)) names.insert(name.str());
      }
    }
  }
  return {names.begin(), names.end()};
}

std::vector<std::string> Names::options(const DeclContext* owner, const std::string& name) const {
  std::set<std::string> fields;
  for (const NamedDecl* decl : find(owner, name)) {
    if (const clang::FunctionDecl* function = decl->getAsFunction()) add_option_fields(*function, fields);
    if (const auto* record = llvm::dyn_cast_or_null<CXXRecordDecl>(inside_of(decl))) {
      for (const clang::Decl* member : record->decls()) {
        const auto* constructor = llvm::dyn_cast_or_null<clang::CXXConstructorDecl>(member->getAsFunction());
        if (constructor != nullptr && is_offered(constructor)) add_option_fields(*constructor, fields);
      }
    }
  }
  return {fields.begin(), fields.end()};
}

std::vector<std::string> Names::help(const DeclContext* owner, const std::string& name) const {
  Decls found = find_anywhere(owner, name);
  if (found.empty()) return {};
  for (const NamedDecl*& decl : found) decl = definition_of(decl);
  const clang::SourceManager& sources = prompt_.getParentASTContext().getSourceManager();
  llvm::sort(found, [&](const NamedDecl* a, const NamedDecl* b) {
    return sources.getPresumedLineNumber(a->getLocation()) < sources.getPresumedLineNumber(b->getLocation());
  });
  const NamedDecl* first = found.front();
  if (isa<clang::NamespaceDecl>(first)) {
    return {"namespace " + without_cells(first->getQualifiedNameAsString()),
            llvm::join(complete(inside_of(first), ""), " ")};
  }
  std::vector<std::string> texts = {heading_of(*first)};
  if (isa<clang::VarDecl, clang::BindingDecl>(first)) texts.front() += ", of type " + type_name(*first);
  for (const NamedDecl* decl : llvm::ArrayRef(found).take_front(kMostOverloads)) {
    if (const std::string text = as_written(*decl); !llvm::is_contained(texts, text)) texts.push_back(text);
  }
  if (found.size() > kMostOverloads) texts.push_back("and " + std::to_string(found.size() - kMostOverloads) + " more");
  return texts;
}

}  // namespace reel::repl
