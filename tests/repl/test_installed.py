"""An installed reel that has been moved, and the life of its precompiled headers."""

import os
import shutil
from pathlib import Path

from driver import REEL, ReplTest


class Installed(ReplTest):
    def answers(self, prefix, typed, wanted):
        run = self.reel(typed, program=prefix / "bin/reel")
        self.assertEqual((run.returncode, run.stdout, run.stderr), (0, wanted, ""))

    def test_works_wherever_it_lies_and_whatever_becomes_of_its_cache(self):
        prefix, cache = self.folder / "another place", self.folder / "cache"
        shutil.copytree(Path(REEL).parents[1], prefix, symlinks=True, ignore=shutil.ignore_patterns("*.a"))
        self.environment["XDG_CACHE_HOME"] = str(cache)
        mapped = '#include <fstream>\nstd::cout << std::ifstream("/proc/self/maps").rdbuf();\n'
        maps = self.reel(mapped, program=prefix / "bin/reel").stdout
        libraries = [line for line in maps.splitlines() if "libreel" in line]
        self.assertTrue(libraries and all(str(prefix) in line for line in libraries), libraries)

        (precompiled,) = cache.glob("reel/repl/*/*.pch")
        built = precompiled.stat().st_mtime_ns
        self.answers(prefix, "sum(ones({3})).item<int>()", "3\n")
        self.assertEqual(precompiled.stat().st_mtime_ns, built)

        with open(prefix / "include/reel/core/error.h", "a") as header:
            header.write("inline constexpr int kUpgraded = 2;\n")
        self.answers(prefix, "kUpgraded", "2\n")

        # Damage that changes neither the size nor the time.
        before = precompiled.stat()
        precompiled.write_bytes(bytes(before.st_size))
        os.utime(precompiled, ns=(before.st_atime_ns, before.st_mtime_ns))
        self.answers(prefix, "kUpgraded", "2\n")

        self.environment["XDG_CACHE_HOME"] = "/dev/null/cache"
        self.environment["TMPDIR"] = str(cache)
        self.answers(prefix, "std::vector{kUpgraded}", "{2}\n")
        self.assertEqual([path.name for path in cache.iterdir()], ["reel"])

        shutil.rmtree(prefix / "include")
        run = self.reel("1", program=prefix / "bin/reel")
        self.assertEqual(run.returncode, 1)
        self.assertIn("reel/reel.h' is missing", run.stderr)
