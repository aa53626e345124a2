#pragma once

#include <reel/repl/internal/jupyter/engine_thread.h>
#include <reel/repl/internal/jupyter/output.h>

#include <functional>
#include <string>
#include <xeus/xinterpreter.hpp>

namespace reel::repl::jupyter {

/// Answers Jupyter's requests from the engine.
class Interpreter : public xeus::xinterpreter {
 public:
  /// `keep_up` is called over and over while the engine works. It is to forward the output, waiting as long as given.
  Interpreter(EngineThread& engine, Output& output, std::function<void(int milliseconds)> keep_up);

 private:
  void configure_impl() override {}
  void shutdown_request_impl() override {}
  nl::json kernel_info_request_impl() override;
  nl::json execute_request_impl(int number, const std::string& code, bool silent, bool store_history,
                                nl::json user_expressions, bool allow_stdin) override;
  nl::json complete_request_impl(const std::string& code, int cursor) override;
  nl::json inspect_request_impl(const std::string& code, int cursor, int detail_level) override;
  nl::json is_complete_request_impl(const std::string& code) override;

  /// Returns the error, if the engine threw one.
  std::string ask(std::function<void(Engine&)> task);

  EngineThread& engine_;
  Output& output_;
  std::function<void(int)> keep_up_;
};

}  // namespace reel::repl::jupyter
