"""The command as an install and a locale meet it."""

import io
import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from helpers import COMMAND, SMALL_TOML
from svmstudy.cli import main

ASCII = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_the_command_tells_the_installed_version(command):
    assert command("--version").out == f"svmstudy {version('svmstudy')}\n"


def test_the_command_limits_accelerate_to_one_thread_before_numpy_loads():
    script = """
import atexit, os, sys
from svmstudy.cli import main
atexit.register(lambda: print(os.environ["VECLIB_MAXIMUM_THREADS"]))
assert "numpy" not in sys.modules
main()
"""
    environment = os.environ | {"VECLIB_MAXIMUM_THREADS": "8"}
    printed = subprocess.check_output([sys.executable, "-c", script, "--version"], env=environment)
    assert printed.split()[-1] == b"1"


@pytest.mark.parametrize(("terminal", "written"), [(False, "λ".encode()), (True, rb"\u03bb")])
def test_under_ascii_a_file_gets_utf8_and_a_terminal_escapes(
    terminal, written, tmp_path, monkeypatch
):
    (tmp_path / "s.toml").write_text(SMALL_TOML.replace("methods.svm", 'methods."λ"'), "utf-8")
    stdout = io.TextIOWrapper(io.BytesIO(), "ascii")
    stdout.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stdout", stdout)
    monkeypatch.setattr(sys, "argv", ["svmstudy", "check", str(tmp_path / "s.toml")])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert written in stdout.buffer.getvalue()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "darwin", reason="its file names are always UTF-8")
def test_a_name_that_the_locale_cannot_put_in_a_path_is_refused_with_the_way_out(tmp_path):
    (tmp_path / "s.toml").write_text(SMALL_TOML.replace("small", "λ"), "utf-8")
    done = subprocess.run([*COMMAND, "run", "s.toml"], cwd=tmp_path, env=ASCII, capture_output=True)
    assert done.returncode == 2
    assert b"Set PYTHONUTF8=1" in done.stderr
