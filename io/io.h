// Reading and writing files.
#pragma once

#include <reel/io/idx.h>
#include <reel/io/safetensors.h>
