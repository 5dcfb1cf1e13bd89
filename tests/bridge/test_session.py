import contextlib
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import textwrap
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest

from bmsbridge import bridge
from bmsbridge.bridge import session, startup
from tests.live_bms import r_eval, r_object
from tests.oracles import problem_of, simulated

DATA = simulated(30, 6)
SPACE = problem_of(DATA.iloc[:, 1:], DATA["y"]).space
CHAIN = (SPACE, 30.0, np.zeros(7), np.zeros(6, dtype=bool))


def chain(seed, steps=100):
    return bridge.run_chain(*CHAIN, steps, seed)


def use_r():
    bridge.fit_listed(SPACE, 30.0, SPACE.all_models())
    bridge.read_fit(bridge.make_fit(DATA, "y"))
    return chain(1)


def call_through_bridge(code, **variables):
    session._start().functions["probe"] = r_object(f"function() {{{code}}}", **variables)
    return session.call("probe")


def r_home():
    return bridge.versions()["R home"]


def run_python(code, folder, **environment):
    """In a new process, without the variables that an R in this one has set."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("R_")}
    return subprocess.run(
        [sys.executable, "-W", "error", "-c", textwrap.dedent(code)],
        cwd=folder,
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_starting_r_leaves_the_process_as_found(tmp_path):
    r_object("secret <- 1; save(secret, file=path)", path=str(tmp_path / ".RData"))
    code = """
        import os, signal, sys
        import bmsbridge.engines.bms
        from bmsbridge import bridge, datasets

        assert not any(name.startswith("rpy2") for name in sys.modules)
        signal.signal(signal.SIGINT, print)
        before = dict(os.environ)
        fit = bridge.make_fit(datasets.load("attitude"), "rating")
        assert signal.getsignal(signal.SIGINT) is print
        assert dict(os.environ) == before

        from rpy2.robjects import r
        assert list(r("ls(all.names=TRUE)")) == []
        assert r("all(dir.exists(c(R.home(), R.home('share'), .libPaths())))")[0]
        assert r("is.null(grDevices::dev.list())")[0]
        assert r["coef"](fit).nrow == 6
    """
    done = run_python(code, tmp_path, R_HOME=r_home())
    assert done.returncode == 0, done.stderr
    assert done.stdout == ""
    assert [line for line in done.stderr.splitlines() if "compiling" not in line] == []
    assert [path.name for path in tmp_path.iterdir()] == [".RData"]


def test_missing_r_gives_the_install_command_and_r_can_then_start_in_a_thread(tmp_path):
    code = """
        import os, sys
        from concurrent.futures import ThreadPoolExecutor
        from bmsbridge import bridge

        path, os.environ["PATH"], sys.prefix = os.environ["PATH"], "", os.getcwd()
        try:
            bridge.versions()
        except bridge.RUnavailableError as error:
            print(error)
        os.environ.update(PATH=path, R_HOME=os.environ["FOUND_R"])
        print(ThreadPoolExecutor().submit(bridge.versions).result() == bridge.versions())
    """
    done = run_python(code, tmp_path, FOUND_R=r_home())
    assert done.stderr == ""
    assert "no R on PATH" in done.stdout
    assert "install" in done.stdout and "bms" in done.stdout.lower()
    assert done.stdout.endswith("True\n")


START = """
    from bmsbridge import bridge
    try:
        print(bridge.versions()["BMS"])
    except bridge.RUnavailableError as error:
        print(error)
"""


def r_folder(folder, version):
    """A folder that describes itself as an R of this version."""
    (folder / "library" / "base").mkdir(parents=True)
    (folder / "library" / "base" / "DESCRIPTION").write_text(f"Package: base\nVersion: {version}\n")
    return str(folder)


@pytest.fixture
def environment(monkeypatch):
    """A copy, since the running R reads its own variables from the real one."""
    others = {name: value for name, value in os.environ.items() if not name.startswith("R_")}
    monkeypatch.setattr(os, "environ", others)
    return others


def refusal_to_choose():
    with pytest.raises(bridge.RUnavailableError) as refusal:
        startup.choose_home(lambda: None)
    return str(refusal.value)


def test_a_wrong_r_home_is_named(tmp_path, environment):
    environment["R_HOME"] = str(tmp_path)
    assert refusal_to_choose().startswith(f"There is no R at {tmp_path}.\nUnset R_HOME")


def test_an_old_r_is_named_with_its_version(tmp_path, environment):
    environment["R_HOME"] = r_folder(tmp_path, "4.2.2")
    message = refusal_to_choose()
    assert "is version 4.2.2, and bmsbridge needs 4.5 or later" in message
    assert "unset R_HOME" in message and "make setup" in message


def test_an_r_that_fails_to_load_is_not_called_missing(tmp_path):
    (tmp_path / "bin").symlink_to(Path(r_home(), "bin"))
    done = run_python(START, tmp_path, R_HOME=r_folder(tmp_path, "4.10.0"), RPY2_CFFI_MODE="ABI")
    assert "is there, but did not load" in done.stdout and "libR" in done.stdout
    assert "install" not in done.stdout.replace(str(tmp_path), "")


def test_a_conda_environments_own_r_is_found_without_activation(tmp_path, monkeypatch, environment):
    (tmp_path / "conda-meta").mkdir()
    home = r_folder(tmp_path / "lib" / "R", "3.6.3")
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    message = refusal_to_choose()
    assert message.startswith(f"The R at {home} is version 3.6.3")
    assert "conda install" in message


def test_a_missing_package_gives_the_install_command():
    with pytest.raises(bridge.RUnavailableError, match=r"(?s)the package absent\..*install"):
        bridge.package_table("absent", "table")


@pytest.fixture
def own_library(tmp_path):
    """A library with a copy of BMS."""
    library = tmp_path / "my library"
    shutil.copytree(r_eval('find.package("BMS")')[0], library / "BMS")
    return library


def test_a_package_that_fails_to_load_is_not_called_missing(tmp_path, own_library):
    (own_library / "BMS" / "R" / "BMS").write_text("stop('built for another R')")
    printed = run_python(START, tmp_path, R_LIBS=str(own_library)).stdout
    assert "has the package BMS, but could not load it" in printed


NOISY = """
    cat("hello\\n"); message("there"); setwd(tempdir()); options(OutDec = ",")
    .Last <- function() cat("goodbye\\n")
    if (interactive()) quit()
"""


@pytest.mark.parametrize(
    "files",
    [
        {".Rprofile": '.libPaths("my library")' + NOISY},
        {"site": '.libPaths("my library")' + NOISY},
        {
            ".Renviron": "R_LIBS='my library'\nR_PROFILE_USER=profile\nnot a setting\n",
            "profile": NOISY + "library(absent)\n",
        },
    ],
    ids=["user", "site", "environment"],
)
def test_profiles_give_their_libraries(tmp_path, monkeypatch, request, files):
    home, library = Path(r_home()), tmp_path / "my library"
    library.mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    request.getfixturevalue("environment")["R_PROFILE"] = str(tmp_path / "site")
    assert startup.libraries(home)[0] == str(library)


def test_profiles_give_nothing_else(tmp_path, own_library):
    (tmp_path / "site").write_text('.libPaths("my library")' + NOISY)
    (tmp_path / ".Rprofile").write_text(NOISY)
    (tmp_path / ".Renviron").write_text("not a setting\n")
    code = """
        import os, subprocess
        from bmsbridge import bridge

        bridge.versions()
        from rpy2.robjects import r

        print(os.getcwd(), r("find.package('BMS')")[0], r("format(0.5)")[0], sep="\\n")
        later = subprocess.run(["Rscript", "-e", "1"], capture_output=True, text=True)
        assert "hello" in later.stdout
    """
    done = run_python(code, tmp_path, R_PROFILE=str(tmp_path / "site"))
    assert done.stderr == ""
    assert done.stdout.splitlines() == [str(tmp_path), str(own_library / "BMS"), "0.5"]


def test_versions():
    found = bridge.versions()
    assert found["BMS"] == r_eval('as.character(utils::packageVersion("BMS"))')[0]
    assert Path(found["R home"]).is_dir()


@pytest.fixture
def other_generator():
    r_object('RNGkind("L\'Ecuyer-CMRG", "Box-Muller")')
    yield
    r_object('RNGkind("default", "default")')


def test_random_state_is_left_as_found(request):
    expected = chain(1)
    request.getfixturevalue("other_generator")
    draws = r_eval("set.seed(5); stats::runif(3)")
    r_object("set.seed(5)")
    assert np.array_equal(use_r(), expected)
    assert np.array_equal(r_eval("stats::runif(3)"), draws)

    r_object('rm(".Random.seed", envir=globalenv())')
    use_r()
    assert not r_eval('exists(".Random.seed", globalenv())')[0]
    assert r_eval("RNGkind()")[0] == "L'Ecuyer-CMRG"


def test_the_users_workspace_and_options_do_not_matter(capfd):
    expected = use_r()
    r_object('assign("sum", stop, globalenv()); options(warn=2)')
    try:
        assert np.array_equal(use_r(), expected)
    finally:
        r_object('rm("sum", envir=globalenv()); options(warn=0)')
    assert capfd.readouterr().out == ""


def test_the_callers_converters_do_not_matter():
    expected = use_r()
    from rpy2.robjects import default_converter, numpy2ri, pandas2ri

    with (default_converter + numpy2ri.converter + pandas2ri.converter).context():
        assert np.array_equal(use_r(), expected)


def test_r_warnings_and_errors_reach_python_and_not_the_console(capfd):
    with pytest.warns(RuntimeWarning, match="^R warned: odd$"):
        assert call_through_bridge('message("hello"); warning("odd\\n"); 7') == 7
    with pytest.raises(RuntimeError, match=r"^R stopped in probe: .*not positive"):
        call_through_bridge("chol(matrix(-1))")
    with pytest.raises(RuntimeError, match=r"nested too deeply|stack"):
        call_through_bridge("again <- function() again(); again()")
    assert len(chain(1)) == 100
    assert capfd.readouterr() == ("", "")


def test_threads_get_the_same_chains():
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(chain, range(12))), [chain(s) for s in range(12)])


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
def test_workers_get_the_same_chains_even_if_forked_while_r_is_busy():
    expected = [chain(seed) for seed in range(2)]
    tasks = [(*CHAIN, 100, seed) for seed in range(2)]
    with ThreadPoolExecutor(1) as threads, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
        threads.submit(chain, 0, 3000)
        with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
            futures = [pool.submit(bridge.run_chain, *task) for task in tasks]
            assert np.array_equal([future.result(60) for future in futures], expected)
    [in_loky] = joblib.Parallel(2)([joblib.delayed(bridge.run_chain)(*tasks[0])])
    assert np.array_equal(in_loky, expected[0])


def test_results_hold_no_r_objects():
    results = bridge.fit_listed(SPACE, 30.0, SPACE.all_models())
    stored = bridge.read_fit(bridge.make_fit(DATA, "y"))
    assert b"rpy2" not in pickle.dumps((results, stored))


@contextlib.contextmanager
def handling_sigint(handler):
    previous = signal.signal(signal.SIGINT, handler)
    try:
        yield
        assert signal.getsignal(signal.SIGINT) is handler
    finally:
        signal.signal(signal.SIGINT, previous)


INTERRUPTED_JOB = """
    tools::pskill(Sys.getpid(), tools::SIGINT)
    bms(datasets::mtcars, user.int=FALSE)
    state$finished <- TRUE
"""


def test_ctrl_c_stops_r(capfd):
    state = r_object("new.env()")
    with handling_sigint(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        call_through_bridge(INTERRUPTED_JOB, state=state)
    assert "finished" not in state
    assert len(chain(1)) == 100
    assert capfd.readouterr() == ("", "")


def test_a_handler_that_returns_lets_r_finish():
    state, heard = r_object("new.env()"), []
    with handling_sigint(lambda *_: heard.append(True)):
        call_through_bridge(INTERRUPTED_JOB, state=state)
    assert "finished" in state
    assert heard == [True]
