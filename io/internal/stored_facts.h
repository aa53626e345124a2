#pragma once

#include <reel/io/inspect.h>
#include <reel/io/safetensors.h>

namespace reel::io {

/// Sets the format and adds the facts of a safetensors file, which may be one of reel's own kinds.
void add_stored_facts(FileSummary& summary, Metadata metadata);

}  // namespace reel::io
