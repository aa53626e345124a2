// Named tensors, and the files that hold them.
#include <reel/capi/internal/handles.h>
#include <reel/io/safetensors.h>

using namespace reel;
using namespace reel::capi::detail;

reel_status reel_dict_new(reel_dict** dict) {
  return guarded(__func__, [&] {
    reel_dict*& result = cleared(dict, "dict");
    result = new reel_dict(TensorDict());
  });
}

reel_status reel_dict_free(reel_dict* dict) { return free_handle(__func__, dict, "dict"); }

reel_status reel_dict_set(reel_dict* dict, const char* name, const reel_tensor* tensor) {
  return guarded(__func__, [&] { value_of(dict, "dict").set(not_null(name, "name"), value_of(tensor, "tensor")); });
}

reel_status reel_dict_get(const reel_dict* dict, const char* name, reel_tensor** tensor) {
  return guarded(__func__, [&] {
    reel_tensor*& result = cleared(tensor, "tensor");
    result = new_handle(value_of(dict, "dict").at(not_null(name, "name")));
  });
}

reel_status reel_dict_size(const reel_dict* dict, size_t* count) {
  return guarded(__func__, [&] { *not_null(count, "count") = value_of(dict, "dict").size(); });
}

reel_status reel_dict_name(const reel_dict* dict, size_t index, const char** name) {
  return guarded(__func__, [&] {
    const char*& result = cleared(name, "name");
    const TensorDict& tensors = value_of(dict, "dict");
    expect_index(index, tensors.size(), "tensors");
    result = tensors.begin()[index].first.c_str();
  });
}

reel_status reel_save_safetensors(const char* path, const reel_dict* dict) {
  return guarded(__func__, [&] { io::save_safetensors(not_null(path, "path"), value_of(dict, "dict")); });
}

reel_status reel_load_safetensors(const char* path, reel_dict** dict) {
  return guarded(__func__, [&] {
    reel_dict*& result = cleared(dict, "dict");
    result = new reel_dict(io::load_safetensors(not_null(path, "path")));
  });
}
