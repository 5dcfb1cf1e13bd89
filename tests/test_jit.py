import os
import shutil
import subprocess
import sys
from pathlib import Path

import bmsbridge

CALLER = """
from bmsbridge import callee
from bmsbridge.jit import kernel

@kernel
def answer():
    return callee.VALUE
"""


def test_compiled_code_is_announced_once_cached_and_renewed_when_a_callee_changes(tmp_path):
    package = tmp_path / "bmsbridge"
    package.mkdir()
    shutil.copy(Path(bmsbridge.__file__).with_name("jit.py"), package)
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)

    def run(value):
        (package / "callee.py").write_text(f"VALUE = {value}")
        done = subprocess.run(
            [sys.executable, "-B", "-c", "from bmsbridge.caller import answer; print(answer())"],
            cwd=tmp_path,
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
            capture_output=True,
            text=True,
            check=True,
        )
        return int(done.stdout), done.stderr.count("compiling")

    assert [run(1), run(1), run(2)] == [(1, 1), (1, 0), (2, 1)]
