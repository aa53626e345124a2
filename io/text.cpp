#include <reel/io/text.h>

#include <reel/io/internal/atomic_file.h>

namespace reel::io {

void save_text(const std::string& path, const std::string& text) {
  AtomicFile file(path);
  file.write(text.data(), text.size());
  file.commit();
}

}  // namespace reel::io
