import fcntl
import gc
import importlib
import os
import subprocess
import sys
import threading
import time

import numba
import numpy as np
import psutil
import pytest
from numba.core.event import Listener, install_listener

from helpers import wait_for
from svmstudy.numerics import compiler

HELPER = """
from svmstudy.numerics import compiled

@compiled
def step(x):
    return x + 1
"""
CALLER = """
from svmstudy.numerics import compiled
from .constants import SCALE
from .helper import step

@compiled
def scaled(x):
    return SCALE * step(x)
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "toy"
    folder.mkdir()
    for name, text in {"helper": HELPER, "caller": CALLER, "constants": "SCALE = 10"}.items():
        (folder / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", "")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(compiler, "IN_INSTALL", folder / "__pycache__")
    return folder


def imported():
    """The compiled function as a new process would have it."""
    for name in ("toy", "toy.caller", "toy.helper", "toy.constants"):
        sys.modules.pop(name, None)
    return importlib.import_module("toy.caller").scaled


def call(x=1):
    """The result, and whether the code came from the cache."""
    function = imported()
    return function(x), not function.stats.cache_misses


def test_the_cache_follows_edits_to_helpers_and_constants_in_other_files(package):
    assert [call(), call()] == [(20, False), (20, True)]
    (package / "helper.py").write_text(HELPER.replace("x + 1", "x + 2"))
    assert call() == (30, False)
    (package / "constants.py").write_text("SCALE = 100")
    assert [call(), call()] == [(300, False), (300, True)]


def test_code_imported_before_an_edit_is_not_cached_as_the_edited_code(package):
    before = imported()
    (package / "helper.py").write_text(HELPER.replace("x + 1", "x + 2"))
    assert before(1) == 20
    assert call() == (30, False)


def test_without_a_writable_install_the_home_is_used_and_without_either_nothing(package):
    (package / "__pycache__").touch()  # a file in the folder's place stops root too
    home = package.with_name("home")
    home.touch()
    with pytest.warns(RuntimeWarning, match="Set NUMBA_CACHE_DIR"):
        assert [call(), call()] == [(20, False), (20, False)]
    home.unlink()
    assert [call(), call()] == [(20, False), (20, True)]


DAMAGE = {
    "cut short": lambda content, _: content[: len(content) // 2],
    "emptied": lambda *_: b"",
    "a hole": lambda content, _: content[:1024] + bytes(1024) + content[2048:],
    "one bit": lambda content, _: content[:999] + bytes([content[999] ^ 1]) + content[1000:],
    "another's content": lambda _, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_file_is_never_run_and_is_written_again(package, damage):
    call()
    files = [file for file in package.rglob("*.compiled") if file.stat().st_size > 2048]
    contents = [file.read_bytes() for file in files]
    for file, content, other in zip(files, contents, reversed(contents), strict=True):
        file.write_bytes(DAMAGE[damage](content, other))
    assert [call(), call()] == [(20, False), (20, True)]


@pytest.mark.slow
def test_a_process_waits_for_the_variant_that_another_compiles_and_loads_it(package):
    script = "from toy.caller import scaled; print(scaled(1), len(scaled.stats.cache_misses))"
    others = []

    class StartsAnother(Listener):
        def on_start(self, event):
            if not others:
                assert compiler.is_compiling()
                environment = os.environ | {"NUMBA_CACHE_DIR": str(package)}
                command = [sys.executable, "-c", script]
                others.append(psutil.Popen(command, cwd=package.parent, env=environment, stdout=-1))
                while not any(compiler.CLAIMS in each.path for each in others[0].open_files()):
                    assert others[0].poll() is None
                    time.sleep(0.05)

        def on_end(self, event):
            pass

    numba.config.CACHE_DIR = str(package)
    with install_listener("numba:compile", StartsAnother()):
        assert call() == (20, False)
    assert others[0].communicate()[0].split() == [b"20", b"0"]
    assert not compiler.is_compiling()


def test_the_claim_of_a_killed_or_a_suspended_process_stops_nobody(package, monkeypatch):
    call()
    cache = package / "__pycache__"
    for file in cache.glob("*.compiled"):
        file.rename(claim := cache / compiler.CLAIMS / file.stem)
    assert not compiler.is_compiling()
    monkeypatch.setattr(compiler, "PATIENCE_SECONDS", 0.1)
    with claim.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert compiler.is_compiling()
        assert [call(), call()] == [(20, False), (20, True)]


def test_a_process_that_must_wait_compiles_the_helpers_and_leaves_its_arguments(package):
    in_place = CALLER.replace("return SCALE * step(x)", "x[0] = step(x[0])")
    (package / "caller.py").write_text(in_place)
    function, x = imported(), np.zeros(1)
    with function._cache.claim((numba.typeof(x),), function.targetctx):
        thread = threading.Thread(target=function, args=[x])
        thread.start()
        wait_for(lambda: [*package.rglob("step-*.compiled")], 60)
        assert thread.is_alive() and not function.overloads
    thread.join()
    assert x.tolist() == [1]


def test_the_working_clock_leaves_out_compiling(package):
    function = imported()
    wall, working = time.perf_counter(), compiler.working_time()
    function(1)
    assert 0 <= compiler.working_time() - working < (time.perf_counter() - wall) / 2
    assert gc.isenabled()


def test_a_helper_is_compiled_once_whatever_constants_it_is_passed(package):
    (package / "caller.py").write_text(CALLER.replace("step(x)", "(step(x) + step(0))"))
    assert call() == (30, False)
    assert len([*package.rglob("*.compiled")]) == 2


@pytest.mark.slow
def test_variants_for_other_types_and_processors_never_write_the_same_file(package):
    """Each starts on an empty cache, as it would if all compiled at once."""

    def written():
        files = {*package.rglob("*.compiled")}
        for file in files:
            file.unlink()
        return {file.name for file in files}

    call(1)
    integers = written()
    call(1.0)
    floats = written()
    subprocess.run(
        [sys.executable, "-c", "from toy.caller import scaled; scaled(1)"],
        cwd=package.parent,
        env=os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(package)},
        check=True,
    )
    elsewhere = written()
    assert len(integers | floats | elsewhere) == 3 * len(integers) > 0
