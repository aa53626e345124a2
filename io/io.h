// Reading and writing files.
#pragma once

#include <reel/io/csv.h>
#include <reel/io/gguf.h>
#include <reel/io/graph_file.h>
#include <reel/io/idx.h>
#include <reel/io/image.h>
#include <reel/io/inspect.h>
#include <reel/io/npy.h>
#include <reel/io/safetensors.h>
#include <reel/io/text.h>
