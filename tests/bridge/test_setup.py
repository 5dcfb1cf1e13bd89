import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SETUP = Path(__file__).resolve().parents[2] / "scripts" / "setup.sh"


@pytest.mark.parametrize(
    ("programs", "cause", "remedy"),
    [
        ({}, "Python 3.11", "conda env create"),
        ({"python3": sys.executable}, "needs R", "conda env create"),
        ({"python3": sys.executable, "brew": "true"}, "needs R", "brew install r && Rscript"),
        ({"python3": sys.executable, "Rscript": "false"}, "lacks BMS", "Rscript -e 'install"),
    ],
)
def test_without_apt_set_up_stops_with_the_line_to_run(tmp_path, programs, cause, remedy):
    for name, program in ({"dirname": "dirname"} | programs).items():
        (tmp_path / name).symlink_to(shutil.which(program))
    done = subprocess.run(
        [shutil.which("sh"), SETUP], env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == 1
    first, last = done.stderr.splitlines()
    assert cause in first
    assert last.strip().startswith(remedy)
