"""check_api.py notices each kind of break, and nothing harmless."""

import unittest

from check_api import declarations

HEADER = """
#define REEL_RANK 32
extern "C" {
enum { REEL_OK = 0, REEL_FULL = 4 };
typedef struct reel_port {
  const char* name; /* Never NULL; */
  size_t ndim;
} reel_port;
}
namespace reel {
namespace detail {
void helper(int hidden);
}
enum class Mode : std::uint8_t { near, far, distant = far };
struct Options {
  Ints stride = {};
  char mark = ';';
};
class Pool : public Layer {
 public:
  explicit Pool(int window) : sizes_{window}, count_(1) {}
  bool operator<(const Pool& other) const;
 protected:
  virtual Tensor forward(const Tensor& x);
 private:
  int count_;
};
Tensor pool(const Tensor& input, const Options& options = {}, double eps = 1e-5);  // Pools.
}
"""


class Changes(unittest.TestCase):
    def lost(self, old, new):
        self.assertIn(old, HEADER)
        return set(declarations(HEADER)) - set(declarations(HEADER.replace(old, new)))

    def test_a_break_loses_a_line(self):
        for old, new in [
            ("RANK 32", "RANK 16"),
            ("FULL = 4", "FULL = 5"),
            ("size_t ndim", "int ndim"),
            ("size_t ndim;", "int flags; size_t ndim;"),
            ("near, far", "near, middle, far"),
            ("stride", "strides"),
            ("= ';'", "= ','"),
            ("public Layer", "public Module"),
            ("Pool(int", "Pool(long"),
            ("other) const", "other)"),
            (" protected:", " private:"),
            ("Tensor pool(", "void pool("),
            ("1e-5", "1e-6"),
            ("namespace reel", "namespace reel::nn"),
        ]:
            with self.subTest(new):
                self.assertTrue(self.lost(old, new))

    def test_other_changes_lose_none(self):
        for old, new in [
            ("helper", "aide"),
            ("count_", "size_"),
            ("& input, ", "& x,\n    "),
            ("Pools.", "Pools; {twice"),
            (" : sizes_{window}, count_(1) {}", ";"),
            ("size_t ndim;", "size_t ndim; int flags;"),
            ("distant = far", "distant = far, remote"),
        ]:
            with self.subTest(new):
                self.assertEqual(self.lost(old, new), set())


if __name__ == "__main__":
    unittest.main()
