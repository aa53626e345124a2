"""What C++ does at the prompt, and that nothing is lost when it fails."""

import signal
import subprocess

from driver import REEL, Has, ReplTest


class Values(ReplTest):
    def test_a_bare_expression_shows_its_value(self):
        self.check(
            ("1 + 2", "3"),
            "1 + 2;",
            "Tensor x = arange(6).reshape({2, 3})",
            ("x[{_, 1}]", "tensor([1, 4], shape=[2], dtype=int64)"),
            ("x.shape()", "[2, 3]"),
            "x = x + 1",
            ("sum(x).item<int>()", "21"),
            "manual_seed(1)",
            ('std::cout << "printed" << std::endl', "printed"),
            ("2 > 1", "true"),
            ("std::vector{0.25, 0.75}", "{0.25, 0.75}"),
            ("tensor({0.5, 1.5}).to_vector<float>()", "{0.5, 1.5}"),
            ("std::tuple(1.0 / 3, 1 + 1e-7, 0.1F, 1.0F / 3)", "{0.3333333333333333, 1.0000001, 0.1, 0.33333334}"),
            ("std::vector{1e6, 1e16, 2.5e-5, -0.0, -HUGE_VAL}", "{1000000, 1e+16, 2.5e-05, -0, -inf}"),
            ("nn::Dense dense(2); dense", "<Layer: not built; summary() shows its parts>"),
            ("dense.build({1, 3}); dense", "<Layer: 8 parameters; summary() shows its parts>"),
            ('data::Categories::of({"b", "a"})', '{"a", "b"}'),
            ("std::vector<int>(40)", "{" + "0, " * 20 + "...}"),
            ('std::string("a\\nb")', "a\nb"),
            ("std::uint8_t(65)", "65"),
            ("static_cast<const char*>(nullptr)", "nullptr"),
            ('std::map<std::string, std::vector<int>>{{"a", {1, 2}}}', '{{"a", {1, 2}}}'),
            ("std::vector<bool>(21)", "{" + "false, " * 20 + "...}"),
            ("std::tuple(std::optional<int>(), std::optional(2.5))", "{nullopt, 2.5}"),
            "int three[] = {1, 2, 3}",
            ("three", "{1, 2, 3}"),
            "struct Opaque {}",
            ("Opaque()", "<Opaque>"),
            ("[] {}", "<lambda>"),
            ("relu", "<reel::Tensor (const reel::Tensor &)>"),
        )

    def test_inputs_are_told_apart(self):
        self.check(
            ("int a = 2; int b = 3; a * b", "6"),
            ("a < b && b > a", "true"),
            ("int(2.5) & b", "2"),
            "using Number = int",
            "Number* p;",
            ("p = &a; *p", "2"),
            "Number& r = b; r++;",
            ("int (*half)(int) = [](int n) { return n / 2; }; half(b)", "2"),
            ("int sum = 0;\nfor (int i = 1; i <= 4; ++i)\n  sum += i;\nsum", "10"),
            ('if (a > b) {\n  puts("more");\n}\nelse if (a == b) puts("same");\nelse puts("less");', "less"),
            ("do {\n  --a;\n}\nwhile (a > 0)\na", "0"),
            ("try {\n  throw 1;\n}\ncatch (int n) {\n  std::cout << n;\n}", "1"),
            ("template <class T>\nT square(T n)\n{\n  return n * n;\n}\nsquare(1'000) +\n  1", "1000001"),
            ("arange(4)\n  .reshape({2, 2})\n  .shape()", "[2, 2]"),
            ('/* }\n*/ R"x(;}\n)")x" // {', ';}\n)"'),
            ("#define TWICE(n) \\\n  (2 * (n))\nTWICE(4)", "8"),
            ("#ifdef TWICE\nint chosen = 1;\n#else\nint chosen = 2;\n#endif\nchosen", "1"),
            ("auto [whole, part] = std::pair(1, 0.5); whole + part", "1.5"),
            ("#pragma once\n#define DECLARE(n) int n = 4\nDECLARE(four);\nfour", "4"),
            ("#define BUMP(n) do { ++n; } while (0)\nBUMP(four);\nfour", "5"),
            ("int long_sum = 1\n  + 2;\nlong_sum > 0 ?\n  long_sum : 0", "3"),
            ('if (four < 0) {}\n// or\nelse puts("no");', "no"),
            ("enum Colour { red, green }; green", "1"),
            ("#include <set>\nusing namespace std; set{3, 1}", "{1, 3}"),
            ("double größe = 1.5; größe", "1.5"),
        )

    def test_each_variable_exists_once(self):
        self.check(
            "static int count = 0; static int next() { return ++count; }",
            "namespace { int copied = count; }",
            "const int first = next(); inline int second = next();",
            "auto counter = [n = 0]() mutable { return ++n; };",
            "inline int calls() { static int n = 0; return ++n; }",
            "thread_local int own = 5",
            "struct Two { int a, b; } two = {1, 2}; static int& part = two.a; static std::vector<int> grown(1);",
            "const auto [a, b] = two; static auto [c, d] = std::pair(two.b, 0); two = {7, 8};",
            "++c; grown.push_back(1);",
            ("std::vector<int>{a, b, c, part, int(grown.size())}", "{1, 2, 3, 7, 2}"),
            ("next() + counter() + calls() + ++own", "11"),
            ("std::vector{copied, first, second, next(), counter(), calls(), own}", "{0, 1, 2, 4, 2, 2, 6}"),
        )


class Redefinition(ReplTest):
    def test_later_code_sees_the_new_and_earlier_code_keeps_the_old(self):
        self.check(
            "int x = 1; int get() { return x; }",
            ('std::string x = "two"', "note: the earlier 'x' is still used by get"),
            ("x + std::to_string(get())", "two1"),
            ("double get() { return 0.5; } get()", "0.5"),
            "struct S { int n = 1; }; S old;",
            "struct S { int n = 2; };",
            ("old.n * 10 + S().n", "12"),
            ("int get = 7; get", "7"),
            "template <class T> T one() { return 1; }",
            ("template <class T> T one() { return 2; } one<int>()", "2"),
            "namespace n { int a = 1; int b = 2; }",
            "namespace n { int b = 3; int c = a + b; }",
            ("std::vector{n::a, n::b, n::c}", "{1, 3, 4}"),
            ("int max = 4, time = 5; max + time", "9"),
            "Tensor t = ones({1})",
            ("Tensor t = t + t", Has("assign to it without a type")),
            ("Tensor t = relu(t)", Has("assign to it without a type")),
            ("auto t = t * 2", Has("assign to it without a type")),
            ("t.item<float>()", "1"),
        )

    def test_a_replaced_guard_tool_or_file_ends(self):
        self.check(
            "NoGrad guard; const NoGrad guard; int guard;",
            ("(ones({1}, {.requires_grad = true}) * 2).requires_grad()", "true"),
            "debug::CheckFinite check; debug::CheckFinite check; check.stop(); log(-ones({2}));",
            '#include <fstream>\nstd::ofstream out("file"); out << "the first text";',
            'std::ofstream out("file"); out << "second";',
        )
        self.assertEqual((self.folder / "file").read_text(), "second")

    def test_an_edited_header_is_noticed_and_can_be_included_again(self):
        def edit(name, text):
            return f'std::ofstream("lib/{name}") << R"({text})";'

        def inner(value):
            return f'#ifndef INNER\n#define INNER\n#include "outer.h"\ninline int inner() {{ return {value}; }}\n#endif'

        def note(name):
            return f"note: '{name}' has changed; enter its #include again to use that"

        outer = '#pragma once\n#include "inner.h"\nstruct Outer { int n = inner(); };'
        (self.folder / "lib").mkdir()
        (self.folder / "lib/inner.h").write_text(inner(1))
        (self.folder / "lib/outer.h").write_text(outer)
        self.check(
            '#include <fstream>\n#include "lib/outer.h"',
            (edit("inner.h", inner(22)), note("inner.h")),
            ("Outer().n", "1"),
            ('#include "lib/outer.h"\nOuter().n', "22"),
            (edit("outer.h", outer.replace("inner()", "nope")), note("outer.h")),
            *[('#include "lib/outer.h"', Has("outer.h:3:24: error: use of undeclared identifier 'nope'"))] * 2,
            (edit("outer.h", outer.replace("inner()", "inner() + 300")), note("outer.h")),
            ('#include "lib/outer.h"\nOuter().n', "322"),
            ('#include "lib/outer.h"\nOuter().n', "322"),
        )

    def test_overloads_and_members_may_come_later(self):
        self.check(
            "int f(int) { return 1; }",
            "int f(double) { return 10 + f(0); }",
            ("int f(int) { return 2; }", "note: the earlier 'f' is still used by f"),
            ("std::vector{f(0), f(0.5)}", "{2, 11}"),
            "struct P { int n; int twice() const; };",
            "int P::twice() const { return 2 * n; }",
            "bool operator<(P a, P b) { return a.n > b.n; }",
            "bool operator<(P a, P b) { return a.n < b.n; }",
            "std::ostream& operator<<(std::ostream& out, P p) { return out << p.twice(); }",
            ("std::vector<P> all = {{2}, {1}}; std::sort(all.begin(), all.end()); all", "{2, 4}"),
            "template <> struct std::hash<P> { std::size_t operator()(P p) const { return p.n; } };",
            ("std::hash<P>()({7})", "7"),
            "bool odd(int); bool even(int n) { return n == 0 || odd(n - 1); } bool odd(int n) { return !even(n); }",
            ("even(0)", "true"),
        )

    def test_lambdas_capture_as_in_a_function(self):
        self.check(
            "int n = 1",
            "auto by_reference = [&] { return n; }; auto by_copy = [=] { return n; };",
            "auto named = [n] { return n; }; auto bump = [&n] { ++n; }; auto mixed = [&, n] { return n; };",
            "for (int i = 0; i < 3; ++i) [&] { n += i; }();",
            "bump()",
            ("std::vector{by_reference(), by_copy(), named(), mixed()}", "{5, 1, 1, 1}"),
            "#include <future>",
            "auto later = std::async(std::launch::async, [&] { return n * 2; })",
            ("later.get()", "10"),
        )


class Failures(ReplTest):
    def test_the_variables_outlive_every_kind(self):
        failures = [
            ("kept + nope", "In[10]:1:8: error: use of undeclared identifier 'nope'\n    kept + nope\n           ^"),
            ("int kept = ;", Has("expected expression")),
            ("kept)", Has("this ')' matches no open bracket")),
            ('"kept', Has("this quote is not closed")),
            ("}}} int escaped;", Has("matches no open bracket")),
            ("#include <absent.h>", Has("'absent.h' file not found")),
            ('std::vector<std::string> v{1.5}; puts("ran");', Has("error: ")),
            ("member_of(kept)", Has("no member named 'absent' in 'reel::Tensor'")),
            ("int no_result() {}", Has("does not return a value")),
            ("#pragma clang __debug crash", "error: Clang crashed on this input"),
            ("std::to_string(undefined(1))", "link error: 'undefined(int)' is declared, but not defined"),
            ("matmul(kept, ones({5}))", Has("ShapeError: matmul")),
            ("Tensor kept = matmul(ones({2}), ones({5}))", Has("ShapeError: matmul")),
            ('throw std::out_of_range("\\x1b[2J")', "std::out_of_range: \\x1b[2J"),
            *[('std::map<int, std::string>{{1, "a"}}.at(3)', "std::out_of_range: map::at")] * 3,
            *[("plot::image(rand({1, 1, 8, 8}));", Has("ShapeError"))] * 3,
            ("[] { std::exit(1); }()", "Stopped: exit was called"),
            ("throw 5", "exception: a value of type int was thrown"),
            ("*static_cast<int*>(nullptr) = 1", Has("Crash: a null pointer was used")),
            ('printf("%s.", reinterpret_cast<char*>(8))', Has("Crash: a null pointer was used")),
            ("{ NoGrad guard; deep(1); }", Has("Crash: the stack overflowed")),
            ("assert(kept.ndim() == 5)", Has("Crash: abort was called")),
            ("std::thread([] { throw 1; }).join()", Has("Crash: abort was called")),
        ]
        still_there = ("std::pair(std::to_string(sum(kept).item<int>()), (kept * 2).requires_grad())", '{"3", true}')
        self.check(
            "#include <thread>\nTensor kept = ones({3}, {.requires_grad = true});",
            "template <class T> void member_of(T value) { value.absent(); }",
            "int undefined(int);",
            "void deep(int n) { volatile int room[64] = {n}; if (n != 0) deep(n + 1); room[0] = 0; }",
            *(row for failure in failures for row in (failure, still_there)),
        )

    def test_an_input_stops_at_its_first_failure(self):
        self.check(
            ("int a = 1; int b = nope; int c = 3;", Has("'nope'")),
            ("a", "1"),
            ("c", Has("undeclared identifier 'c'")),
            ("Tensor dead = ones({2}) + ones({3})", Has("ShapeError")),
            ("dead", Has("undeclared identifier 'dead'")),
        )

    def test_piped_input_goes_on_and_reports_by_its_status(self):
        run = self.reel("\ufeffint a = 1\r\nnope\r\n\r\na + 1\r\nint f() {")
        self.assertEqual((run.returncode, run.stdout), (1, "2\n"))
        self.assertRegex(run.stderr, r"(?s)In\[2\]:1:1: error: .*'nope'.*In\[4\]:1:9: error: this '{' is not closed")
        run = self.reel('struct Last { ~Last() { puts("destroyed"); } } last;\n1\nexit\n2\n')
        self.assertEqual((run.returncode, run.stdout, run.stderr), (0, "1\ndestroyed\n", ""))
        self.assertEqual(self.reel("exit(3)\n").returncode, 3)

    def test_each_piped_input_is_answered_before_the_next_comes_and_ctrl_c_ends_them(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        with subprocess.Popen([REEL], **pipes, env=self.environment) as process:
            for number in range(3):
                process.stdin.write(f"if (true) {{ std::cout << {number} << '\\n'; }}\n")
                self.assertEqual(process.stdout.readline(), f"{number}\n")
            process.stdin.write('{ std::cout << "started" << std::endl; while (true) {} }\nputs("went on");\n')
            self.assertEqual(process.stdout.readline(), "started\n")
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.stdout.read(), "")
        self.assertEqual(process.returncode, 130)


class Extensions(ReplTest):
    def test_a_profiler_leaves_out_the_time_between_pieces(self):
        self.check(
            "#include <chrono>\nauto start = std::chrono::steady_clock::now(); debug::Profiler profiler;",
            "#include <random>\nones({2}) + 1;",
            "double measured = profiler.stop().seconds();",
            ("measured < std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / 2", "true"),
            ('debug::Scope("unnamed");', Has("warning: ignoring temporary")),
        )

    def test_a_layer_and_an_op_of_ones_own_train(self):
        self.check(
            "const Op& cube = declare_pointwise_op({\n"
            '    .name = "cube",\n'
            "    .cpu = [](auto x) { return x * x * x; },\n"
            "    .gradient = [](Backward& b) { b.set(0, 3 * b.input(0) * b.input(0) * b.grad()); }});",
            ("apply(cube, {tensor({2.0, -3.0})})", "tensor([  8., -27.], shape=[2])"),
            "struct Cubic : nn::Layer {\n"
            '  Tensor gain = add_parameter("gain", ones({1}));\n'
            "  Tensor forward(const Tensor& x) override { return apply(cube, {gain * x}); }\n"
            "};",
            "Tensor x = linspace(-1, 1, 64).reshape({64, 1}); Cubic model;",
            "model.compile(optim::Adam({.lr = 0.05}), nn::MeanSquaredError())",
            ("model.fit(x, 8 * pow(x, 3), {.epochs = 150, .verbose = false})", "<History of 150 epochs: loss>"),
            ("std::abs(model.gain.item<float>() - 2) < 0.01", "true"),
        )
