"""A seeded run of good and bad inputs, whose values are worked out here."""

import os
import random

from driver import Has, ReplTest

INPUTS = 1000
NAMES = range(6)


class Model:
    """What the session should hold: integers n0.., tensors t0.., functions f0.. and classes S0.., all modulo 97."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = {i: [i] for i in NAMES}  # a list, since a function keeps the variable that it was compiled with
        self.tensors = {i: [i, i + 1] for i in NAMES}
        self.functions = dict.fromkeys(NAMES, ([0], 1))
        self.classes = dict.fromkeys(NAMES, 0)

    def opening(self):
        each = "int n{0} = {0}; Tensor t{0} = arange(2) + {0};"
        each += "int f{0}(int a) {{ return a; }} struct S{0} {{ int v = 0; }};"
        shared = "int undefined(int); template <class T> int broken(T t) { return t.absent; }"
        return [shared, *map(each.format, NAMES)]

    def call(self, function, argument):
        variable, factor = self.functions[function]
        return (argument * factor + variable[0]) % 97

    def good(self):
        i, j, k = self.random.randrange(6), self.random.randrange(6), self.random.randrange(97)
        other = (i + 1) % 6
        match self.random.randrange(10):
            case 0:
                self.numbers[i] = [(self.numbers[other][0] + k) % 97]
                return f"{self.random.choice(['int', 'long', 'static int'])} n{i} = (n{other} + {k}) % 97"
            case 1:
                self.numbers[i][0] = self.call(j, k)
                return f"n{i} = f{j}({k})"
            case 2:
                self.tensors[i] = [(value + k) % 97 for value in self.tensors[other]]
                return f"auto t{i} = remainder(t{other} + {k}, 97);"
            case 3:
                self.tensors[i][j % 2] = self.numbers[j][0]
                return f"t{i}[{j % 2}] = n{j}"
            case 4:
                self.functions[i] = self.numbers[j], k
                return f"int f{i}(int a) {{\n  return (a * {k} + n{j}) % 97;\n}}"
            case 5:
                self.classes[i] = k
                return f"struct S{i} {{ int v = {k}; }}"
            case 6:
                self.numbers[i][0] = (self.numbers[i][0] + k * (k - 1) // 2) % 97
                return f"for (int i = 0; i < {k}; ++i) [&] {{ n{i} = (n{i} + i) % 97; }}();"
            case 7:
                return f"std::to_string(f{i}(S{j}().v))", str(self.call(i, self.classes[j]))
            case 8:
                return f"sum(t{i}).item<int>()", str(sum(self.tensors[i]))
            case _:
                return f"n{i} * n{j}", str(self.numbers[i][0] * self.numbers[j][0])

    def bad(self):
        i = self.random.randrange(6)
        typed, error = self.random.choice(
            [
                (f"n{i} = ;", "expected expression"),
                (f"n{i} = std::to_string(1).sizes()", "no member named"),
                (f"n{i} += t{i}.item<int>())", "matches no open bracket"),
                (f"int f{i}(int a) {{ return std::vector<int>(a); }}", "no viable conversion"),
                (f"struct S{i} {{ int v = 1 int w; }};", "expected ';'"),
                (f"int n{i} = broken(S{i}())", "no member named 'absent'"),
                (f"int f{i}(int a) {{ return undefined(std::to_string(a).size()); }}", "link error"),
                (f"Tensor t{i} = ones({{2}}) + ones({{3}})", "ShapeError"),
                (f"t{i}[5] = 1", "IndexError"),
                (f"n{i} = std::vector<int>().at(1)", "std::out_of_range"),
                (f'n{i} = std::map<int, std::string>{{{{1, "a"}}}}.at(3).size()', "std::out_of_range"),
                (f"Tensor t{i} = t{i} + t{i}", "assign to it"),
                (f"n{i} = *static_cast<volatile int*>(nullptr)", "Crash"),
            ]
        )
        return typed, Has(error)

    def everything(self):
        for i in NAMES:
            values = self.numbers[i][0], *self.tensors[i], self.call(i, 5), self.classes[i]
            typed = f"std::vector<long>{{n{i}, t{i}[0].item<int>(), t{i}[1].item<int>(), f{i}(5), S{i}().v}}"
            yield typed, "{" + ", ".join(map(str, values)) + "}"


class LongRun(ReplTest):
    def test_every_value_is_right(self):
        model = Model(int(os.environ.get("REEL_TEST_SEED", "1")))
        rows = [model.bad() if model.random.random() < 0.35 else model.good() for _ in range(INPUTS)]
        self.check(*model.opening(), *rows, *model.everything(), ignoring="^note: the earlier .*")
