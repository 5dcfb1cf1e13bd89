import os
import shutil
import subprocess
import sys

import numba
import pytest

import bmsbridge.jit

CALLER = """
from sample.jit import kernel
lazy from sample.constants import VALUE

OFFSET = VALUE

@kernel
def answer(x):
    return x + OFFSET
"""
# Root writes to read-only folders unless it gives up that capability.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]


class Install:
    """A package with one kernel, which takes a constant through a sub-package's __init__.py."""

    def __init__(self, root):
        self.root, self.package, self.home = root, root / "sample", root / "home"
        (self.package / "constants").mkdir(parents=True)
        self.home.mkdir()
        shutil.copy(bmsbridge.jit.__file__, self.package)
        self.write("__init__.py", "lazy from sample.unrelated import other")
        self.write("unrelated.py", "other = 0")
        self.write("caller.py", CALLER)
        self.write("constants/__init__.py", "from sample.constants.values import VALUE")
        self.write("constants/values.py", "VALUE = 1")

    def write(self, name, text):
        (self.package / name).write_text(text)

    def run(self, argument=0):
        """The kernel's answer, and whether it was compiled."""
        program = f"from sample import caller; answer = caller.answer; print(answer({argument}))"
        done = subprocess.run(
            [*(UNPRIVILEGED if os.geteuid() == 0 else []), sys.executable, "-B", "-c", program],
            cwd=self.root,
            env={"PATH": os.environ["PATH"], "HOME": str(self.home)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return float(done.stdout), done.stderr.count("compiling")


@pytest.fixture
def install(tmp_path):
    install = Install(tmp_path)
    assert install.run() == (1, 1)
    return install


def test_compiled_code_is_kept_until_something_that_it_uses_changes(install):
    install.write("unrelated.py", "other = 1")
    assert install.run() == (1, 0)
    install.write("constants/values.py", "VALUE = 2")
    assert install.run() == (2, 1)


def test_a_read_only_cache_is_used_and_what_it_lacks_is_kept_elsewhere(install):
    (install.package / "__pycache__").chmod(0o555)
    install.home.chmod(0o555)
    assert [install.run(), install.run(0.5)] == [(1, 0), (1.5, 1)]
    install.home.chmod(0o755)
    assert [install.run(), install.run(0.5), install.run(0.5)] == [(1, 0), (1.5, 1), (1.5, 0)]


def test_other_packages_keep_numbas_own_cache():
    bmsbridge.jit.kernel(lambda: 0)
    assert numba.config.CACHE_LOCATOR_CLASSES == ""


def test_a_kernel_counts_as_compiled_once_it_is_on_disk(install):
    asking = "from sample.jit import is_compiled\nOFFSET = VALUE"
    install.write("caller.py", CALLER.replace("OFFSET = VALUE", asking))
    assert [install.run("10 * caller.is_compiled(answer)") for _ in range(2)] == [(1, 1), (11, 0)]


def test_an_inner_kernel_is_compiled_once_whatever_constants_it_is_passed():
    inner = bmsbridge.jit.inner_kernel(lambda x: 2 * x)
    assert numba.njit(lambda x: inner(0) + inner(1) + inner(x))(3) == 8
    assert len(inner.signatures) == 1
