"""The commands that start with a percent sign."""

from pathlib import Path

from driver import Has, ReplTest

SOURCE = Path(__file__).resolve().parents[2]

# Everything that a flat program must rearrange: redefinitions, functions and lambdas that use variables, and names
# that hide the library's.
TANGLED = """
manual_seed(3)
Tensor x = randn({2})
x
nope
int sum = 2
Tensor scaled(Tensor t) { return t * sum; }
double sum = 0.5
scaled(x) * sum
Tensor x = matmul(ones({2}), ones({3}))
auto x = rand({3})
relu(-x)
Tensor relu(int n) { return ones({n}); }
relu(2)
struct P { int n; P(int v) : n(v) {} ~P() {} P next() const { return P(n + 1); } }
std::ostream& operator<<(std::ostream& out, const P& p) { return out << "old"; }
std::ostream& operator<<(std::ostream& out, const P& p) { return out << p.n; }
int size(P p) { return p.n; }
P p(1)
int size(P p) { return -p.n; }
size(p.next())
template <> struct std::hash<P> { std::size_t operator()(const P& p) const { return p.n; } }
std::hash<P>()(p)
struct P { double n = 0.25; }
p
P().n
template <class T> T pick(T a, T b) { return a; }
pick(1, 2)
template <class T> T pick(T a, T b) { return b; }
pick(1, 2)
#include <set>
#define LIMIT 2
constexpr int kSize = LIMIT + 1
int values[kSize] = {4, 5, 6}
auto uncaptured = [] { return values[2]; }
if (true) { return; }
int n = 1
auto copied = [=] { return n; }; auto shared = [&] { return n; };
for (int v : std::set{1, 2}) n += v
copied() + 10 * shared() + 100 * uncaptured()
auto [a, b] = std::pair(1, 2)
auto [a, c] = std::pair(b, 7)
a * c > 13
namespace own { int k = 1; }
namespace own { int k = 2; }
own::k
"""


class Commands(ReplTest):
    def test_help_shows_the_headers_own_words(self):
        relu = "/// max(x, 0). NaN stays NaN, and the gradient at 0 is 0.\nTensor relu(const Tensor& x);"
        self.check(
            ("relu?", f"reel::relu, from reel/core/ops/activations.h\n\n{relu}"),
            ("?reel::relu", Has(relu)),
            ("%help Dense", Has("/// A fully connected layer")),
            ("%help nn::FitOptions", Has("batch_size")),
            "nn::Sequential model",
            ("model.fit?", Has("/// Trains on samples")),
            ("optim?", Has(" Adam ")),
            "// Adds one.\nint next(int n) { return n + 1; }",
            ("next?", Has("// Adds one.\nint next(int n);")),
            ("%help absent", "error: nothing is named 'absent'"),
            ("help", Has("%vars")),
        )

    def test_vars_lists_what_is_in_scope_with_shapes(self):
        self.check(
            ("%vars", "There are no variables."),
            "int x = 1; auto x = zeros({2, 3}, {.requires_grad = true}); Tensor none; void f() {}",
            'std::string text = "a\\nb"; std::vector<int> two(2); nn::Dense layer(2), unused(1); layer.build({1, 3});',
            (
                "%vars",
                "Name    Type              Value\n"
                "x       Tensor            [2, 3] float32, requires grad\n"
                "none    Tensor            undefined\n"
                'text    std::string       "a...\n'
                "two     std::vector<int>  2 items\n"
                "layer   nn::Dense         8 parameters\n"
                "unused  nn::Dense         not built",
            ),
        )

    def test_time_separates_compiling_from_running(self):
        slept, _, slow, kept = self.outputs(
            [
                "#include <thread>\n%time std::this_thread::sleep_for(std::chrono::seconds(1)); 5",
                "template <int N> struct Slow { static constexpr int value = [] {\n"
                "  int n = N; for (int i = 0; i < 200000; ++i) n ^= i; return n; }(); };",
                "%time int total = Slow<1>::value + Slow<2>::value + Slow<3>::value + Slow<4>::value",
                "total",
            ]
        )
        self.assertRegex(slept, r"^5\nCompiled in [\d.]+ m?s, ran in [\d.]+ s")
        self.assertRegex(slow, r"\nCostliest templates +Instances +Time\nSlow::value +4 +[\d.]+ m?s")
        self.assertEqual(kept, "10")

    def test_load_runs_a_file_as_if_typed(self):
        (self.folder / "my code").mkdir()
        (self.folder / "my code/seven.h").write_text("#pragma once\nstatic int seven = 7;\n")
        text = '\ufeff#include "seven.h"\r\nint a = seven;\r\nint a = 2 * seven;\r\n\r\nint b = nope;\r\n'
        (self.folder / "my code/a.cpp").write_bytes(text.encode())
        (self.folder / "wide.cpp").write_bytes("int a;".encode("utf-16"))
        self.check(
            ('%load "my code/a.cpp"', Has("my code/a.cpp:5:9: error: use of undeclared identifier 'nope'")),
            ("a", "14"),
            ("%load absent.cpp", "error: cannot load 'absent.cpp': No such file or directory"),
            ("%load my code", "error: cannot load 'my code': Is a directory"),
            ("%load wide.cpp", "error: cannot load 'wide.cpp': it is not UTF-8 text"),
            ("%load", "error: %load needs a file's name"),
        )

    def test_whole_programs_load_and_their_main_runs(self):
        for name in ("tensors", "own_loop", "graph"):
            with self.subTest(name):
                source = SOURCE / f"tests/api/{name}.cpp"
                call = "main(1, nullptr)" if "argc" in source.read_text() else "main()"
                run = self.reel(f"%load {source}\n{call}\n")
                self.assertEqual((run.returncode, run.stderr, run.stdout.splitlines()[-1:]), (0, "", ["0"]))

    def test_a_saved_program_prints_what_the_session_did(self):
        session = self.reel(f"{TANGLED}%save saved.cpp\n")
        *printed, notice = session.stdout.splitlines(keepends=True)
        self.assertEqual(notice, "Saved the inputs that worked to 'saved.cpp'\n")
        self.assertEqual((session.stderr.count("error:"), session.stderr.count("ShapeError")), (1, 1), session.stderr)
        self.assertEqual("".join(printed[4:]).replace("\n", " "), "-2 1 1 0.25 1 2 641 true 2 ")
        self.environment["CXXFLAGS"] = "-O0"
        program = self.reel("", "run", "saved.cpp")
        self.assertEqual((program.returncode, program.stdout), (0, "".join(printed)), program.stderr)

    def test_save_writes_a_plain_main_and_overwrites_only_if_asked(self):
        (self.folder / "a.cpp").write_text("mine")
        self.check("int n = 1", ("%save a.cpp", "error: 'a.cpp' exists; `%save -f a.cpp` would overwrite it"))
        self.assertEqual((self.folder / "a.cpp").read_text(), "mine")
        self.check("int n = 1", "int n = 2", ("n + 1", "3"), ("%save -f a.cpp", Has("Saved")))
        body = "int main() {\n  int n_1 = 1;\n  int n = 2;\n  std::cout << (n + 1) << '\\n';\n}\n"
        self.assertEqual((self.folder / "a.cpp").read_text().partition("indexing;\n\n")[2], body)
