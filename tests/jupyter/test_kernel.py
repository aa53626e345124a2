"""Installs the kernel in a scratch folder, and drives it on loopback as Jupyter does.

Usage: test_kernel.py REEL [UNITTEST_ARGUMENT...]
"""

import json
import os
import re
import select
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

import nbformat
from jupyter_client.manager import KernelManager

REEL = Path(sys.argv.pop(1)).resolve()
TUTORIAL = Path(__file__).resolve().parents[2] / "examples/tutorial.ipynb"
SCRATCH = tempfile.TemporaryDirectory(prefix="reel é ")
HOME = Path(SCRATCH.name)
PATIENCE = 300  # seconds; a first start compiles the headers
ENDLESS_FIT = """
    nn::Sequential net{nn::Dense(1)};
    net.compile(optim::SGD(), nn::MeanSquaredError());
    struct Slow : nn::Callback { void on_batch_end(nn::Training&, const Tensor&) override { usleep(20000); } };
    net.fit(ones({100000, 1}), ones({100000, 1}), {.epochs = 1, .batch_size = 1, .callbacks = {Slow()}});
"""


def setUpModule():
    unittest.addModuleCleanup(SCRATCH.cleanup)
    os.environ["JUPYTER_DATA_DIR"] = os.environ["JUPYTER_PATH"] = str(HOME / "jupyter")
    os.environ["XDG_CACHE_HOME"] = str(HOME / "cache")
    subprocess.run([REEL, "jupyter", "install"], check=True, capture_output=True)


def reel(*arguments, **variables):
    return subprocess.run([REEL, *arguments], env=os.environ | variables, capture_output=True, text=True, check=False)


def as_shown(text):
    """A stream's lines once each carriage return has had its effect."""
    lines = []
    for line in text.split("\n"):
        shown = ""
        for part in line.split("\r"):
            shown = part + shown[len(part) :]
        lines.append(shown.rstrip())
    return lines


def texts_in(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


class Cell:
    """The reply to a cell, and what was published for it."""

    def __init__(self, reply, outputs):
        self.reply = reply
        self.outputs = outputs

    def all(self, kind):
        return [content for each, content in self.outputs if each == kind]

    def stream(self, name="stdout"):
        return "".join(content["text"] for content in self.all("stream") if content["name"] == name)

    @property
    def value(self):
        (result,) = self.all("execute_result")
        return result["data"]["text/plain"]


class Kernel:
    def __init__(self, test, **variables):
        self.manager = KernelManager(kernel_name="reel", ip="127.0.0.1")
        self.manager.start_kernel(cwd=HOME, env=os.environ | variables)
        test.addClassCleanup(self.stop)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(PATIENCE)

    def stop(self):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel(now=True)

    def published(self, request):
        while True:
            message = self.client.get_iopub_msg(timeout=PATIENCE)
            if message["parent_header"].get("msg_id") == request:
                yield message["msg_type"], message["content"]

    def wait_for_text(self, request, text):
        next(content for _, content in self.published(request) if text in content.get("text", ""))

    def reply(self, request):
        while (message := self.client.get_shell_msg(timeout=PATIENCE))["parent_header"]["msg_id"] != request:
            pass
        return message["content"]

    def finish(self, request):
        outputs = []
        for kind, content in self.published(request):
            if content.get("execution_state") == "idle":
                break
            if kind not in ("status", "execute_input"):
                outputs.append((kind, content))
        return Cell(self.reply(request), outputs)

    def run(self, code, **options):
        return self.finish(self.client.execute(code, **({"stop_on_error": False} | options)))


class Installing(unittest.TestCase):
    def test_a_second_install_keeps_the_users_settings(self):
        prefix = HOME / "prefix"
        file = prefix / "share/jupyter/kernels/reel/kernel.json"
        self.assertIn(str(file.parent), reel("jupyter", "install", "--prefix", prefix).stdout)
        first = json.loads(file.read_text())
        self.assertEqual(first["argv"], [str(REEL), "jupyter", "kernel", "{connection_file}"])
        file.write_text(json.dumps({"argv": ["old"], "env": {"REEL_NUM_THREADS": "1"}}))
        reel("jupyter", "install", "--prefix", prefix)
        self.assertEqual(json.loads(file.read_text()), first | {"env": {"REEL_NUM_THREADS": "1"}})
        file.write_text("{oops")
        self.assertIn("kernel.json", reel("jupyter", "install", "--prefix", prefix).stderr)
        self.assertEqual(file.read_text(), "{oops")

    def test_the_default_is_jupyters_own_folder(self):
        reel("jupyter", "install", HOME=str(HOME), JUPYTER_DATA_DIR="", XDG_DATA_HOME="")
        self.assertTrue((HOME / ".local/share/jupyter/kernels/reel/kernel.json").exists())

    def test_a_bad_connection_file_is_named(self):
        (HOME / "partial.json").write_text('{"key": ""}')
        for name in ("missing.json", "partial.json"):
            result = reel("jupyter", "kernel", HOME / name)
            self.assertEqual(result.returncode, 1)
            self.assertIn(name, result.stderr)


class Cells(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.kernel = Kernel(cls)
        cls.client = cls.kernel.client
        cls.ok(cls, "#include <unistd.h>\n#include <cstdio>\n#include <iostream>\nTensor kept = tensor({20, 22});")

    def ok(self, code, **options):
        cell = self.kernel.run(code, **options)
        assert cell.reply["status"] == "ok", "\n".join(cell.reply["traceback"])
        return cell

    def tearDown(self):
        self.assertEqual(self.ok("sum(kept).item<int>()").value, "42")

    def test_it_describes_itself(self):
        info = self.kernel.reply(self.client.kernel_info())
        self.assertEqual((info["implementation"], info["language_info"]["name"]), ("reel", "c++"))

    def test_only_a_bare_expression_has_a_value(self):
        self.assertEqual(self.ok("int n = 6;\nn * 7").value, "42")
        self.assertEqual(self.ok("n * 7;").outputs, [])
        self.assertEqual(self.ok('std::puts("quiet"); n = 1', silent=True).outputs, [])
        self.assertRegex(self.ok("%vars").value, r"n +int +1")

    def test_every_kind_of_stream_arrives(self):
        cell = self.ok(r"""
            std::cout << "a"; std::printf("b\n"); write(1, "c", 1); std::system("printf d"); std::printf("e");
            std::cerr << "f"; std::fputs("g", stderr); std::clog << "h";""")
        self.assertEqual((cell.stream(), cell.stream("stderr")), ("ab\ncde", "fgh"))

    def test_input_is_at_its_end(self):
        self.assertEqual(self.ok("std::cin.get() == EOF").value, "true")

    def test_long_split_and_broken_text_survives(self):
        cell = self.ok('for (int i = 0; i < 200000; ++i) std::printf("%d日\\n", i);')
        self.assertTrue(cell.stream() == "".join(f"{i}日\n" for i in range(200000)))
        cell = self.ok(r'std::cerr << "\xe6\x97"; usleep(200000); std::cerr << "\xa5\xff!"; std::string("\xff")')
        self.assertEqual(cell.stream("stderr"), "日\ufffd!")

    def test_a_cleared_line_leaves_nothing_behind(self):
        cell = self.ok(r'std::cout << "a long line\rshort\x1b[K\nanother\r\x1b[Kend";')
        self.assertEqual(as_shown(cell.stream()), ["short", "end"])

    def test_a_background_threads_output_goes_to_the_last_cell(self):
        request = self.client.execute('std::system("(until [ -e go ]; do sleep 0.1; done; echo late) &");')
        self.kernel.finish(request)
        self.kernel.reply(self.client.complete("kep"))
        (HOME / "go").touch()
        self.kernel.wait_for_text(request, "late")

    def test_pictures_come_in_order_with_their_labels_as_text(self):
        cell = self.ok(r"""
            std::cout << "before" << plot::line({1, 2}, {.title = "<script>&\x01\xff"}) << "between";
            plot::image(eye(3))""")
        self.assertEqual([kind for kind, _ in cell.outputs], ["stream", "display_data"] * 2)
        line, image = (content["data"] for content in cell.all("display_data"))
        self.assertIn(r"<script>&\x01\xff", texts_in(line["image/svg+xml"]))
        self.assertIn("<script>", line["text/plain"])
        self.assertIn("data:image/png", image["image/svg+xml"])
        cell = self.ok('front_end()->display("text/html", "<b>bold</b>", "bold");')
        self.assertEqual(cell.all("display_data")[0]["data"], {"text/html": "<b>bold</b>", "text/plain": "bold"})

    def test_errors_are_named_and_lose_nothing(self):
        for code, name, words in [
            ("kept + nothing", "CompileError", "nothing"),
            ("void absent(); absent();", "LinkError", "absent"),
            ("Tensor kept = matmul(ones({2, 3}), ones({2, 3}));", "ShapeError", "[2, 3]"),
            ('throw std::runtime_error("a: b");', "std::runtime_error", "a: b"),
            ("*(volatile int*)nullptr = 1;", "Crash", "null"),
            ("%nothing", "UsageError", "%help"),
        ] * 2:
            with self.subTest(code):
                cell = self.kernel.run(code)
                (error,) = cell.all("error")
                self.assertEqual((cell.reply["status"], cell.reply["ename"], error["ename"]), ("error", name, name))
                self.assertIn(words, error["evalue"])
                self.assertIn(words, "\n".join(error["traceback"]))

    def test_an_error_names_its_cell(self):
        self.ok(" ")
        reply = self.kernel.run("int fine = 1;\noops").reply
        self.assertIn(f"In[{reply['execution_count']}]:2", reply["evalue"])

    def test_a_failed_cell_drops_those_that_wait(self):
        failing = self.client.execute('std::puts("begun"); while (access("fail", F_OK) != 0) usleep(1000); throw 1;')
        waiting = self.client.execute("kept += 1;")
        self.kernel.wait_for_text(failing, "begun")
        (HOME / "fail").touch()
        self.assertEqual(self.kernel.reply(failing)["status"], "error")
        self.assertEqual(self.kernel.finish(waiting).reply["status"], "aborted")
        self.assertIn(("status", {"execution_state": "idle"}), self.kernel.published(failing))

    def test_completion_counts_characters(self):
        code = "/* 日本😀 */ kept.resha + 1"
        cursor = code.index(" + 1")
        reply = self.kernel.reply(self.client.complete(code, cursor))
        self.assertEqual(reply["matches"], ["reshape"])
        self.assertEqual((reply["cursor_start"], reply["cursor_end"]), (code.index("resha"), cursor))
        self.assertIn("histogram", self.kernel.reply(self.client.complete("plot::"))["matches"])

    def test_inspection_gives_the_declaration_and_its_comment(self):
        reply = self.kernel.reply(self.client.inspect('"é" + linspace(0, '))
        self.assertTrue(reply["found"])
        self.assertRegex(reply["data"]["text/plain"], r"(?s)(?=.*double start).*evenly spaced")
        self.assertFalse(self.kernel.reply(self.client.inspect("no_such_name"))["found"])

    def test_it_knows_when_input_is_complete(self):
        self.assertEqual(self.kernel.reply(self.client.is_complete("f(1)")), {"status": "complete"})
        self.assertEqual(
            self.kernel.reply(self.client.is_complete("void f() {")), {"status": "incomplete", "indent": "  "}
        )

    def test_output_is_live_and_an_interrupt_ends_the_cell(self):
        loop = 'std::printf("begun\\n"); for (volatile int i = 0; ; i = 1) {}'
        for code, sign in [(loop, "begun"), (ENDLESS_FIT, "\rEpoch 1/1")] * 2:
            with self.subTest(sign):
                request = self.client.execute(code, stop_on_error=False)
                self.kernel.wait_for_text(request, sign)
                self.kernel.manager.interrupt_kernel()
                self.assertEqual(self.kernel.finish(request).reply["ename"], "KeyboardInterrupt")

    def test_an_interrupt_between_cells_does_nothing(self):
        for _ in range(3):
            self.kernel.manager.interrupt_kernel()
            self.kernel.reply(self.client.kernel_info())

    def test_a_request_with_another_key_is_not_run(self):
        stranger = self.kernel.manager.client()
        stranger.session = self.client.session.clone()
        stranger.session.key = b"wrong"
        stranger.session.session = "stranger"
        stranger.execute("kept += 1;")
        # One socket keeps the order, so the first request has been dealt with once this is answered.
        stranger.session.key = self.client.session.key
        self.assertEqual(stranger.kernel_info(reply=True, timeout=PATIENCE)["content"]["status"], "ok")
        stranger.shell_channel.stop()


class Lifetime(unittest.TestCase):
    def test_shutting_down_destroys_the_variables(self):
        kernel = Kernel(self)
        kernel.manager.interrupt_kernel()  # while the compiler starts
        code = """#include <fstream>
            struct Last { ~Last() { plot::line({1, 2}).show(); std::ofstream("last") << "words"; } };
            Last last;"""
        self.assertEqual(kernel.run(code).reply["status"], "ok")
        process = kernel.manager.provisioner.process
        kernel.manager.request_shutdown()
        self.assertEqual(process.wait(PATIENCE), 0)
        self.assertEqual((HOME / "last").read_text(), "words")

    def test_it_does_not_outlive_jupyter(self):
        script = """if True:
            import os
            from jupyter_client.manager import start_new_kernel
            manager, _ = start_new_kernel(kernel_name="reel", startup_timeout=300)
            print(manager.provisioner.pid, flush=True)
            input()
            os._exit(0)"""
        with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
            kernel = os.pidfd_open(int(parent.stdout.readline()))
            parent.stdin.write(b"\n")
        self.assertEqual(select.select([kernel], [], [], PATIENCE)[0], [kernel])


class Tutorial(unittest.TestCase):
    def test_it_is_a_valid_notebook_for_this_kernel(self):
        notebook = nbformat.read(TUTORIAL, 4)
        nbformat.validate(notebook)
        self.assertEqual(notebook.metadata.kernelspec.name, "reel")

    @unittest.skipUnless("REEL_TEST_DATA" in os.environ, "REEL_TEST_DATA is not set")
    def test_it_trains_and_plots(self):
        kernel = Kernel(self, REEL_DATA_DIR=os.path.abspath(os.environ["REEL_TEST_DATA"]))
        values, pictures, printed = "", [], ""
        for source in (cell.source for cell in nbformat.read(TUTORIAL, 4).cells if cell.cell_type == "code"):
            cell = kernel.run(source)
            self.assertEqual((cell.reply["status"], cell.stream("stderr")), ("ok", ""), f"{source}\n{cell.reply}")
            values += "".join(result["data"]["text/plain"] for result in cell.all("execute_result"))
            pictures += [texts_in(content["data"]["image/svg+xml"]) for content in cell.all("display_data")]
            printed += cell.stream()
        accuracy = float(re.search(r"accuracy ([\d.]+)", values)[1])
        self.assertGreater(accuracy, 0.96)
        self.assertEqual(len(pictures), 7)
        self.assertIn(f"{round(accuracy * 10000)} of 10000 right", pictures[3][-1])
        for epoch, line in zip(range(1, 6), as_shown(printed.rstrip()), strict=True):
            self.assertRegex(line, rf"^Epoch {epoch}/5 [^\x1b]* val_accuracy 0\.\d+$")
        self.assertIn("validation", texts_in((HOME / "tutorial.svg").read_text()))


if __name__ == "__main__":
    unittest.main()
