// What the stand-in and a kernel that it has compiled for the host know of each other.
#pragma once

namespace reel {
namespace fake_kernel {

struct Triple {
  unsigned x, y, z;
};

/// Each module has one, named `fake_thread`, which the stand-in sets before a thread goes on.
struct Thread {
  Triple index, block, block_size, grid_size;
  void (*barrier)();
  float (*from_float16)(unsigned short);
  unsigned short (*to_float16)(float);
};

/// Each kernel NAME has one, named `NAME_entry`.
struct Entry {
  void (*call)(void** values);
  int count;
  const int* sizes;  ///< Of the parameters; -1 for a pointer.
};

}  // namespace fake_kernel
}  // namespace reel
