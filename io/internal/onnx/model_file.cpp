// Between files and `Model`. The classes of an old ONNX read new files, since the fields that reel uses have not
// changed and element types are plain integers.
#include <onnx/onnx_pb.h>
#include <reel/core/ops/creation.h>
#include <reel/io/internal/atomic_file.h>
#include <reel/io/internal/elements.h>
#include <reel/io/internal/input_file.h>
#include <reel/io/internal/onnx/model.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <map>
#include <set>

namespace reel::io::onnx {
namespace {

namespace fs = std::filesystem;
using ::onnx::AttributeProto;
using ::onnx::TensorProto;

constexpr std::int64_t kLargestFile = INT32_MAX;          // protobuf's limit
constexpr int kCodes[] = {9, 2, 3, 6, 7, 10, 16, 1, 11};  // in the order of DType
constexpr const char* kTypeNames[] = {
    "undefined", "float32",    "uint8",      "int8",         "uint16",         "int16",      "int32",
    "int64",     "string",     "bool",       "float16",      "float64",        "uint32",     "uint64",
    "complex64", "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
    "uint4",     "int4",       "float4e2m1", "float8e8m0",   "uint2",          "int2"};

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

std::int64_t byte_count(const std::string& text, const std::string& subject) {
  std::int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size() || count < 0)
    fail<ValueError>(subject, " has ", excerpt(text), " for an offset or a length");
  return count;
}

class TensorReader {
 public:
  explicit TensorReader(const std::string& model_path) : model_path_(model_path) {}

  Tensor read(const TensorProto& proto, const std::string& subject) {
    const DType dtype = dtype_from(proto.data_type(), subject);
    const Encoding encoding{.dtype = dtype, .bytes = static_cast<int>(size_of(dtype))};
    Shape shape;
    for (const std::int64_t size : proto.dims()) {
      if (size < 0) fail<ValueError>(subject, " has the negative size ", size);
      shape.push_back(size);
    }
    const std::optional<std::int64_t> bytes = stored_bytes(shape, encoding);
    if (!bytes) fail<ValueError>(subject, " has the impossible shape ", shape);
    if (proto.has_segment()) fail<ValueError>(subject, " is stored in segments, which reel does not read");
    const Wanted wanted{subject, shape, encoding, *bytes};
    if (proto.data_location() == TensorProto::EXTERNAL) return read_external(proto, wanted);
    if (proto.has_raw_data()) {
      wanted.expect(std::ssize(proto.raw_data()));
      return read_elements(shape, encoding,
                           [&](void* to, std::int64_t count) { std::memcpy(to, proto.raw_data().data(), count); });
    }
    switch (dtype) {
      case float32: return wanted.from(proto.float_data());
      case float64: return wanted.from(proto.double_data());
      case int64: return wanted.from(proto.int64_data());
      default: return wanted.from(proto.int32_data());
    }
  }

 private:
  struct Wanted {
    void expect(std::int64_t found) const {
      if (found != bytes)
        fail<ValueError>(subject, " is ", encoding.dtype, " ", shape, ", which takes ", bytes, " bytes, but has ",
                         found);
    }

    // A narrow element, a half-precision one too, is the low bytes of an item.
    template <class List>
    Tensor from(const List& items) const {
      expect(std::int64_t{items.size()} * encoding.bytes);
      return read_elements(shape, encoding, [&](void* to, std::int64_t /*count*/) {
        for (std::int64_t i = 0; i < items.size(); ++i)
          std::memcpy(static_cast<char*>(to) + (i * encoding.bytes), items.data() + i, encoding.bytes);
      });
    }

    std::string subject;
    Shape shape;
    Encoding encoding;
    std::int64_t bytes;
  };

  Tensor read_external(const TensorProto& proto, const Wanted& wanted) {
    std::string location;
    std::int64_t offset = 0;
    for (const auto& entry : proto.external_data()) {
      if (entry.key() == "location") location = entry.value();
      if (entry.key() == "offset") offset = byte_count(entry.value(), wanted.subject);
      if (entry.key() == "length") wanted.expect(byte_count(entry.value(), wanted.subject));
    }
    const InputFile file(resolved(location, wanted.subject));
    if (offset > file.size() || wanted.bytes > file.size() - offset) {
      fail<ValueError>(wanted.subject, " takes ", wanted.bytes, " bytes from byte ", offset, " of ", excerpt(location),
                       ", which has only ", file.size());
    }
    // Tied weights may share bytes, but a small file must not fill the memory that way.
    constexpr std::int64_t kMostRereads = 16;
    constexpr std::int64_t kAlwaysAllowed = 1 << 30;
    if (files_.insert(file.path()).second) stored_ += file.size();
    taken_ += wanted.bytes;
    if (taken_ > kAlwaysAllowed && taken_ / kMostRereads > stored_)
      fail<ValueError>("its tensors take more than ", kMostRereads, " times the bytes of their files, such as ",
                       excerpt(location));
    return read_elements(wanted.shape, wanted.encoding,
                         [&](void* to, std::int64_t count) { file.read_at(offset, to, count); });
  }

  std::string resolved(const std::string& location, const std::string& subject) const {
    const auto refuse = [&](const std::string& reason) {
      fail<ValueError>(subject, " has its data in ", excerpt(location), ", ", reason);
    };
    if (location.empty() || location.find('\0') != std::string::npos) refuse("which is not a file's name");
    std::error_code error;
    const fs::path folder = fs::canonical(fs::absolute(model_path_, error).parent_path(), error);
    if (error) refuse(message("but the model's folder cannot be found: ", error.message()));
    if (fs::path(location).is_absolute() || !is_inside((folder / location).lexically_normal(), folder))
      refuse("which is outside the model's folder");
    const fs::path target = fs::canonical(folder / location, error);
    if (error) refuse(message("which cannot be read: ", error.message()));
    if (!is_inside(target, folder)) refuse("a link that leads outside the model's folder");
    return target.string();
  }

  const std::string& model_path_;
  std::set<std::string> files_;
  std::int64_t stored_ = 0;  // in those
  std::int64_t taken_ = 0;
};

Attribute attribute_from(const AttributeProto& proto, const std::string& op, TensorReader& tensors) {
  const std::string& name = proto.name();
  if (!proto.ref_attr_name().empty()) return {name, {}};
  switch (proto.type()) {
    case AttributeProto::INT: return {name, std::int64_t{proto.i()}};
    case AttributeProto::FLOAT: return {name, proto.f()};
    case AttributeProto::STRING: return {name, proto.s()};
    case AttributeProto::INTS: return {name, Integers(proto.ints().begin(), proto.ints().end())};
    case AttributeProto::FLOATS: return {name, std::vector<float>(proto.floats().begin(), proto.floats().end())};
    case AttributeProto::STRINGS: return {name, Names(proto.strings().begin(), proto.strings().end())};
    case AttributeProto::TENSOR:
      return {name, tensors.read(proto.t(), message("the attribute ", excerpt(name), " of ", excerpt(op)))};
    default: return {name, {}};
  }
}

Node node_from(const ::onnx::NodeProto& proto, TensorReader& tensors) {
  Node node{.op = is_standard(proto.domain()) ? proto.op_type() : message(proto.domain(), ".", proto.op_type()),
            .inputs = {proto.input().begin(), proto.input().end()},
            .outputs = {proto.output().begin(), proto.output().end()},
            .name = proto.name()};
  for (const AttributeProto& each : proto.attribute())
    node.attributes.push_back(attribute_from(each, node.op, tensors));
  return node;
}

Declaration declaration_from(const ::onnx::ValueInfoProto& proto, bool is_input) {
  const std::string subject = message(is_input ? "the input " : "the output ", excerpt(proto.name()));
  const ::onnx::TypeProto& type = proto.type();
  if (!type.has_tensor_type() && (is_input || type.value_case() != ::onnx::TypeProto::VALUE_NOT_SET))
    fail<DTypeError>(subject, " is not a tensor; reel has no sequence, map, optional or sparse values");
  Declaration declared{proto.name(), std::nullopt, {}};
  if (is_input || type.tensor_type().elem_type() != 0)
    declared.dtype = dtype_from(type.tensor_type().elem_type(), subject);
  if (is_input && !type.tensor_type().has_shape()) fail<ShapeError>(subject, " does not say how many axes it has");
  for (const auto& size : type.tensor_type().shape().dim())
    declared.shape.push_back({size.has_dim_value() ? size.dim_value() : -1, size.dim_param()});
  return declared;
}

std::int64_t bytes_in(const Tensor& tensor) {
  return tensor.numel() * static_cast<std::int64_t>(size_of(tensor.dtype()));
}

void describe(const Tensor& tensor, TensorProto& proto) {
  proto.set_data_type(static_cast<int>(code_of(tensor.dtype())));
  for (const std::int64_t size : tensor.shape()) proto.add_dims(size);
}

void embed(const Tensor& tensor, TensorProto& proto) {
  const Tensor rows = tensor.to(Device()).contiguous();
  proto.set_raw_data(rows.numel() == 0 ? "" : static_cast<const char*>(rows.raw_data()), bytes_in(rows));
}

// The second file of a model. Tensors start on pages, so that a runtime can map them.
class DataFile {
 public:
  explicit DataFile(const std::string& path) : file_(path), name_(fs::path(path).filename()) {}

  void add(const Tensor& tensor, TensorProto& proto) {
    static constexpr char kPage[4096] = {};
    const std::size_t padding = (sizeof kPage - size_ % sizeof kPage) % sizeof kPage;
    file_.write(kPage, padding);
    size_ += padding;
    const auto note = [&](const char* key, const std::string& value) {
      ::onnx::StringStringEntryProto& entry = *proto.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    proto.set_data_location(TensorProto::EXTERNAL);
    note("location", name_);
    note("offset", message(size_));
    note("length", message(bytes_in(tensor)));
    file_.write(tensor.to(Device()).contiguous().raw_data(), bytes_in(tensor));
    size_ += bytes_in(tensor);
  }

  void commit() { file_.commit(); }

 private:
  AtomicFile file_;
  std::string name_;
  std::size_t size_ = 0;
};

void store(const Attribute& attribute, AttributeProto& proto) {
  proto.set_name(attribute.name);
  if (const auto* integer = std::get_if<std::int64_t>(&attribute.value)) {
    proto.set_type(AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&attribute.value)) {
    proto.set_type(AttributeProto::FLOAT);
    proto.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&attribute.value)) {
    proto.set_type(AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* integers = std::get_if<Integers>(&attribute.value)) {
    proto.set_type(AttributeProto::INTS);
    for (const std::int64_t item : *integers) proto.add_ints(item);
  } else {
    proto.set_type(AttributeProto::STRINGS);
    for (const std::string& item : std::get<Names>(attribute.value)) proto.add_strings(item);
  }
}

void store(const Node& node, ::onnx::NodeProto& proto) {
  proto.set_op_type(node.op);
  for (const std::string& name : node.inputs) proto.add_input(name);
  for (const std::string& name : node.outputs) proto.add_output(name);
  for (const Attribute& attribute : node.attributes) store(attribute, *proto.add_attribute());
}

void store(const Declaration& declared, ::onnx::ValueInfoProto& proto) {
  proto.set_name(declared.name);
  ::onnx::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(code_of(*declared.dtype)));
  ::onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const Size& size : declared.shape) {
    ::onnx::TensorShapeProto::Dimension& axis = *shape.add_dim();
    if (size.number >= 0) axis.set_dim_value(size.number);
    if (!size.name.empty()) axis.set_dim_param(size.name);
  }
}

}  // namespace

std::int64_t code_of(DType dtype) { return kCodes[static_cast<int>(dtype)]; }

DType dtype_from(std::int64_t code, const std::string& subject) {
  if (const int* found = std::ranges::find(kCodes, code); found != std::end(kCodes))
    return static_cast<DType>(found - kCodes);
  const bool has_name = code >= 0 && code < std::ssize(kTypeNames);
  fail<DTypeError>(subject, " has the type ", has_name ? kTypeNames[code] : message("number ", code),
                   ", which reel lacks");
}

Model read_model(const std::string& path, const std::function<void(const Model&)>& check) {
  const InputFile file(path);
  if (file.size() > kLargestFile)
    file.reject("an ONNX file holds less than 2 GiB, and this has ", file.size(), " bytes");
  ::onnx::ModelProto proto;
  if (!proto.ParseFromString(file.read_all()) || !proto.has_graph() || proto.opset_import().empty())
    file.reject("it is not an ONNX model, or is damaged or cut off");

  Model model;
  for (const auto& opset : proto.opset_import()) {
    if (is_standard(opset.domain())) model.opset = opset.version();
  }
  ::onnx::GraphProto& graph = *proto.mutable_graph();
  TensorReader tensors(path);
  for (const ::onnx::NodeProto& node : graph.node()) model.nodes.push_back(node_from(node, tensors));
  check(model);
  if (graph.sparse_initializer_size() > 0) file.reject("it has sparse initializers, which reel does not read");
  for (TensorProto& stored : *graph.mutable_initializer()) {
    const std::string subject = message("the initializer ", excerpt(stored.name()));
    if (model.initializers.contains(stored.name())) file.reject(subject, " is there twice");
    model.initializers.set(stored.name(), tensors.read(stored, subject));
    std::string().swap(*stored.mutable_raw_data());  // so that the weights are not all held twice
  }
  for (const ::onnx::ValueInfoProto& input : graph.input()) {
    if (!model.initializers.contains(input.name())) model.inputs.push_back(declaration_from(input, true));
  }
  for (const ::onnx::ValueInfoProto& output : graph.output()) model.outputs.push_back(declaration_from(output, false));
  return model;
}

void write_model(const std::string& path, const Model& model, bool external_data) {
  constexpr int kIrVersion = 8;  // the oldest that goes with opset 18
  constexpr std::int64_t kLargestEmbedded = 1024;
  constexpr std::int64_t kRoomForNodes = 1 << 26;
  AtomicFile file(path);
  ::onnx::ModelProto proto;
  proto.set_ir_version(kIrVersion);
  proto.set_producer_name("reel");
  proto.set_producer_version(REEL_VERSION_TEXT);
  proto.add_opset_import()->set_version(model.opset);
  ::onnx::GraphProto& graph = *proto.mutable_graph();
  graph.set_name("main");
  for (const Node& node : model.nodes) store(node, *graph.add_node());
  for (const Declaration& input : model.inputs) store(input, *graph.add_input());
  for (const Declaration& output : model.outputs) store(output, *graph.add_output());

  std::int64_t total = 0;
  for (const auto& [name, tensor] : model.initializers) total += bytes_in(tensor);
  std::optional<DataFile> data;
  if (external_data || total > kLargestFile - kRoomForNodes) data.emplace(path + ".data");
  for (const auto& [name, tensor] : model.initializers) {
    TensorProto& stored = *graph.add_initializer();
    stored.set_name(name);
    describe(tensor, stored);
    if (data && bytes_in(tensor) > kLargestEmbedded) {
      data->add(tensor, stored);
    } else {
      embed(tensor, stored);
    }
  }
  if (proto.ByteSizeLong() > kLargestFile) file.give_up("its nodes do not fit in the 2 GiB that an ONNX file holds");
  const std::string bytes = proto.SerializeAsString();
  file.write(bytes.data(), bytes.size());
  if (data) data->commit();
  file.commit();
}

}  // namespace reel::io::onnx
