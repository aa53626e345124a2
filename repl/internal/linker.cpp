#include <reel/repl/internal/linker.h>

#include <reel/core/error.h>
#include <reel/repl/internal/prelude_text.h>

#include <llvm/Demangle/Demangle.h>
#include <llvm/ExecutionEngine/JITLink/EHFrameSupport.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/MapperJITLinkMemoryManager.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/Support/Process.h>
#include <llvm/Support/TargetSelect.h>

#include <atomic>
#include <set>

namespace reel::repl {
namespace {

namespace orc = llvm::orc;

// One range of addresses for all code, so that any part is within a 32-bit offset of any other.
constexpr std::size_t kReservedBytes = std::size_t{1} << 30;
std::atomic<std::uintptr_t> reserved_start = 0;

class NotingMapper : public orc::InProcessMemoryMapper {
 public:
  NotingMapper() : InProcessMemoryMapper(llvm::sys::Process::getPageSizeEstimate()) {}

  void reserve(std::size_t bytes, OnReservedFunction on_reserved) override {
    InProcessMemoryMapper::reserve(bytes, [&](llvm::Expected<orc::ExecutorAddrRange> range) {
      if (range && reserved_start == 0) reserved_start = range->Start.getValue();
      on_reserved(std::move(range));
    });
  }
};

llvm::Expected<std::unique_ptr<orc::ObjectLayer>> make_layer(orc::ExecutionSession& session,
                                                             const llvm::Triple& /*triple*/) {
  auto layer = std::make_unique<orc::ObjectLinkingLayer>(
      session, std::make_unique<orc::MapperJITLinkMemoryManager>(kReservedBytes, std::make_unique<NotingMapper>()));
  layer->addPlugin(std::make_unique<orc::EHFrameRegistrationPlugin>(
      session, std::make_unique<llvm::jitlink::InProcessEHFrameRegistrar>()));
  return layer;
}

}  // namespace

struct Linker::Impl {
  orc::LLJIT* jit = nullptr;
  std::set<std::string> complaints;

  void note(llvm::Error error) {
    llvm::handleAllErrors(
        std::move(error),
        [&](const orc::SymbolsNotFound& missing) {
          for (const orc::SymbolStringPtr& symbol : missing.getSymbols())
            complaints.insert("'" + without_cells(llvm::demangle(*symbol)) + "' is declared, but not defined");
        },
        [&](const orc::FailedToMaterialize& /*consequence*/) {},
        [&](const llvm::ErrorInfoBase& other) { complaints.insert(other.message()); });
  }
};

Linker::Linker(const std::map<std::string, void*>& own_symbols) : impl_(std::make_unique<Impl>()) {
  llvm::InitializeNativeTarget();
  auto jit = orc::LLJITBuilder()
                 .setObjectLinkingLayerCreator(make_layer)
                 .setPlatformSetUp(orc::setUpInactivePlatform)
                 .create();
  if (!jit) throw Error("cannot start the linker: " + llvm::toString(jit.takeError()));
  impl_->jit = jit->release();
  impl_->jit->getExecutionSession().setErrorReporter([this](llvm::Error error) { impl_->note(std::move(error)); });
  orc::SymbolMap symbols;
  for (const auto& [name, address] : own_symbols)
    symbols[impl_->jit->mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
  llvm::cantFail(impl_->jit->getMainJITDylib().define(orc::absoluteSymbols(std::move(symbols))));
}

Linker::~Linker() = default;

Linker::Linked Linker::link(const std::string& object, const std::string& entry) {
  impl_->complaints.clear();
  const orc::ResourceTrackerSP tracker = impl_->jit->getMainJITDylib().createResourceTracker();
  llvm::Error error = impl_->jit->addObjectFile(tracker, llvm::MemoryBuffer::getMemBufferCopy(object));
  if (!error) {
    llvm::Expected<orc::ExecutorAddr> address = impl_->jit->lookup(entry);
    if (address) return {address->toPtr<void*>()};
    error = address.takeError();
  }
  impl_->note(std::move(error));
  impl_->note(tracker->remove());
  Linked failure;
  for (const std::string& complaint : impl_->complaints)
    failure.error += (failure.error.empty() ? "" : "\n") + complaint;
  return failure;
}

bool Linker::holds(const void* address) {
  return reserved_start != 0 && reinterpret_cast<std::uintptr_t>(address) - reserved_start < kReservedBytes;
}

}  // namespace reel::repl
