#pragma once

#include <string>

namespace reel::data {

/// 1.1 MB of Shakespeare's plays, from Andrej Karpathy's char-rnn. It is read from tinyshakespeare.txt in `folder`;
/// without one, in REEL_DATA_DIR, or else the user's cache. If it is missing, it is downloaded there unless
/// REEL_OFFLINE=1. A text that cannot be had is an IOError.
std::string tiny_shakespeare(const std::string& folder = "");

}  // namespace reel::data
