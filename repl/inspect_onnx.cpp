// `reel inspect` for an ONNX file. It is a companion, so that `reel` does not load protobuf.
#include <reel/core/error.h>
#include <reel/io/inspect.h>
#include <reel/io/onnx.h>

#include <iostream>

namespace {

void add_ports(reel::io::FileSummary& summary, const std::string& role, const std::vector<reel::graph::Port>& ports) {
  for (const reel::graph::Port& port : ports) {
    const std::string type = to_string(port.dtype) + " " + to_string(port.shape);
    summary.facts.push_back({role + " " + port.name, port.is_known ? type : "depends on the inputs"});
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "use `reel inspect FILE`\n";
    return 2;
  }
  reel::io::FileSummary summary;
  int status = 0;
  try {
    summary = reel::io::inspect(argv[1]);
    const reel::graph::Graph graph = reel::io::load_onnx(argv[1]);
    add_ports(summary, "input", graph.inputs());
    add_ports(summary, "output", graph.outputs());
  } catch (const reel::Error& error) {
    summary.facts.push_back({"not read", error.what()});
    status = 1;
  }
  std::cout << summary << std::flush;
  return std::cout ? status : 1;
}
