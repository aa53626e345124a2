#include <reel/repl/internal/jupyter/kernel.h>

#include <reel/core/error.h>
#include <reel/repl/internal/installation.h>
#include <reel/repl/internal/jupyter/interpreter.h>

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <utility>
#include <xeus/xkernel.hpp>
#include <xeus/xserver_zmq.hpp>

namespace reel::repl::jupyter {
namespace {

using nl::json;

constexpr std::chrono::milliseconds kIdleWait(100);

// xeus's server with a loop of our own, which also forwards what background threads print between cells. Only the
// thread that runs it touches the sockets.
class Server : public xeus::xserver_zmq {
 public:
  using xserver_zmq::xserver_zmq;

  void attach(Output& output) { output_ = &output; }

  // Output belongs to the last cell, whatever has been asked since.
  void keep_up(int milliseconds) {
    if (parent_ != 0 && getppid() != parent_) std::_Exit(EXIT_FAILURE);  // nobody is left to shut the kernel down
    output_->forward(
        [&](const char* type, json content) {
          if (!is_silent_) announce(type, std::move(content), cell_);
        },
        milliseconds);
  }

 private:
  json header_of(const std::string& type) const {
    return xeus::make_header(type, own_header_.value("username", ""), own_header_.value("session", ""));
  }

  void announce(const std::string& type, json content, const json& parent) {
    publish({type, header_of(type), parent, json::object(), std::move(content), {}}, xeus::channel::SHELL);
  }

  void start_impl(xeus::xpub_message starting) override {
    own_header_ = starting.header();
    start_publisher_thread();
    start_heartbeat_thread();
    publish(std::move(starting), xeus::channel::SHELL);
    while (!m_request_stop) {
      std::array<zmq::pollitem_t, 2> sockets = {
          {{m_controller.handle(), 0, ZMQ_POLLIN, 0}, {m_shell.handle(), 0, ZMQ_POLLIN, 0}}};
      const bool has_request = zmq_poll(sockets.data(), sockets.size(), kIdleWait.count()) > 0;
      keep_up(0);
      if (!has_request) continue;
      poll(0);
      output_->log_errors();  // xeus's own complaints are not for the notebook
    }
    stop_channels();
  }

  // xeus hands on no request's header or flags. But it announces each cell, and is busy for a silent one too.
  void publish_impl(xeus::xpub_message message, xeus::channel channel) override {
    const json& parent = message.parent_header();
    if (parent.is_object() && parent.value("msg_type", "") == "execute_request") {
      const std::string type = message.header().value("msg_type", "");
      if (type == "status") is_silent_ = message.content().value("execution_state", "") == "busy";
      if (type == "execute_input") {
        is_silent_ = false;
        cell_ = parent;
      }
    }
    xserver_zmq::publish_impl(std::move(message), channel);
  }

  // After a failed cell, those that wait are dropped. xeus would answer them with no word that it is idle again, for
  // which a notebook would wait for ever.
  void abort_queue_impl(const listener& /*usual*/, long /*milliseconds*/) override {
    const auto drop = [&](xeus::xmessage request) {
      if (request.header().value("msg_type", "") != "execute_request") {
        notify_shell_listener(std::move(request));
        return;
      }
      announce("status", {{"execution_state", "busy"}}, request.header());
      send_shell({request.identities(),
                  header_of("execute_reply"),
                  request.header(),
                  json::object(),
                  {{"status", "aborted"}},
                  {}});
      announce("status", {{"execution_state", "idle"}}, request.header());
    };
    xserver_zmq::abort_queue_impl(drop, 5);
  }

  Output* output_ = nullptr;
  json own_header_;
  json cell_ = json::object();
  bool is_silent_ = false;
  pid_t parent_ = environment_variable("JPY_PARENT_PID").empty() ? 0 : getppid();
};

std::unique_ptr<xeus::xserver> make_server(xeus::xcontext& context, const xeus::xconfiguration& configuration,
                                           json::error_handler_t on_bad_text) {
  return std::make_unique<Server>(context.get_wrapped_context<zmq::context_t>(), configuration, on_bad_text);
}

xeus::xconfiguration configuration_in(const std::string& path) {
  if (!std::ifstream(path)) throw IOError("cannot open the connection file '" + path + "'");
  try {
    const json file = json::parse(std::ifstream(path));
    const auto port = [&](const char* name) { return std::to_string(file.at(name).get<int>()); };
    const std::string key = file.at("key");
    return {file.at("transport"),
            file.at("ip"),
            port("control_port"),
            port("shell_port"),
            port("stdin_port"),
            port("iopub_port"),
            port("hb_port"),
            key.empty() ? "" : file.value("signature_scheme", "hmac-sha256"),
            key};
  } catch (const json::exception& error) {
    throw IOError("'" + path + "' is not one of Jupyter's connection files: " + error.what());
  }
}

}  // namespace

void serve(const std::string& connection_file) {
  const xeus::xconfiguration configuration = configuration_in(connection_file);
  Output output;
  auto engine = std::make_unique<EngineThread>();
  Server* server = nullptr;
  xeus::xkernel kernel(configuration, environment_variable("USER"), xeus::make_context<zmq::context_t>(),
                       std::make_unique<Interpreter>(*engine, output, [&](int wait) { server->keep_up(wait); }),
                       make_server, xeus::make_in_memory_history_manager(), nullptr, xeus::make_null_debugger,
                       json::object(), json::error_handler_t::replace);
  server = &dynamic_cast<Server&>(kernel.get_server());
  server->attach(output);
  kernel.start();

  // The variables' destructors may print or show something, and must not wait for a reader.
  const std::future<void> stopped = std::async(std::launch::async, [&] { engine.reset(); });
  while (stopped.wait_for(std::chrono::milliseconds(5)) != std::future_status::ready) {
    output.forward([](const char* /*type*/, const json& /*content*/) {});
  }
}

}  // namespace reel::repl::jupyter
