#include "corpus.h"

#include <reel/core/core.h>
#include <reel/data/tiny_shakespeare.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>

using namespace reel;

namespace example {
namespace {

std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  std::ostringstream text;
  if (!(text << file.rdbuf())) throw IOError("cannot read any text from '" + path + "'");
  return text.str();
}

}  // namespace

Corpus::Corpus(const std::string& path, std::int64_t batch, std::int64_t length, Device device) {
  const std::string text = path.empty() ? data::tiny_shakespeare() : read_file(path);
  std::map<std::string, std::int64_t> known;
  std::vector<std::int64_t> ids;
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    // In UTF-8, the bytes after a character's first are 10xxxxxx.
    for (++end; end < text.size() && (text[end] & 0xC0) == 0x80;) ++end;
    const auto [entry, is_new] = known.try_emplace(text.substr(begin, end - begin), alphabet_size());
    if (is_new) alphabet_.push_back(entry->first);
    ids.push_back(entry->second);
  }
  if (ids.size() < 2) throw ValueError("the text needs at least two characters");
  ids_ = tensor(ids, {.device = device});
  length_ = std::min(length, ids_.size(0) - 1);
  batch_ = std::min(batch, ids_.size(0) / length_);
}

Corpus::Batch Corpus::draw() const {
  const TensorOptions here{.device = ids_.device()};
  const Tensor places = randint(ids_.size(0) - length_, {batch_, 1}, here) + arange(length_, here);
  return {ids_[places], ids_[places + 1]};
}

std::string Corpus::spell(const Tensor& ids) const {
  std::string text;
  for (const std::int64_t id : ids.to_vector<std::int64_t>()) text += alphabet_[id];
  return text;
}

}  // namespace example
