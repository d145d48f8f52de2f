import csv
import io
import json
import os
import pty
import subprocess
import sys

import pytest
from distributed import LocalCluster

import svmstudy
from helpers import COMMAND, SMALL_TOML, chunk_files, study
from svmstudy import InputError
from svmstudy.cli.running import parse_duration


@pytest.fixture(scope="module")
def store(tmp_path_factory, client):
    scenario = study(
        {"n_lambda": [1, 2**-6, 2**-12], "select": "gckl"}, replicates=6, n=[20, 40, 80]
    )
    scenario["methods"]["squares"] = {
        "loss": "squared",
        "kernel": "spline",
        "lambda": {"scale": 0.007, "decay": 0.8},
    }
    path = tmp_path_factory.mktemp("cli") / "é s.zarr"
    svmstudy.run(scenario, out=path, client=client)
    return path


def test_help_imports_neither_dask_numba_nor_xarray():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "summary" in done.stdout
    assert "typer" in imported
    assert not imported & {"dask", "numba", "xarray", "numpy"}


def test_a_bad_scenario_exits_with_2_and_leaves_no_store(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.toml").write_text(SMALL_TOML.replace("sigma", "sigm"))
    done = command("run", "bad.toml", expect=2)
    assert done.err == 'bad.toml: methods.svm.kernel: unknown key "sigm". Did you mean "sigma"?\n'
    assert os.listdir(tmp_path) == ["bad.toml"]


@pytest.mark.slow
def test_a_terminal_gets_a_bar_and_a_second_run_compiles_nothing(store, tmp_path):
    (tmp_path / "s.toml").write_text(
        SMALL_TOML.replace('{ name = "gaussian", sigma = [0.1, 0.2] }', '"spline"')
    )
    screen, terminal = pty.openpty()
    # Numba then lists the bytecode of whatever it compiles.
    environment = os.environ | {"NUMBA_DUMP_BYTECODE": "1", "TERM": "xterm"}
    command = [*COMMAND, "run", "s.toml", "--workers", "1"]
    process = subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=terminal, env=environment, text=True
    )
    os.close(terminal)
    shown = b""
    with pytest.raises(OSError, match="Input/output"):
        while True:
            shown += os.read(screen, 4096)
    out = process.communicate()[0]
    assert process.returncode == 0
    assert "━" in shown.decode()
    assert out.startswith("distribution")
    assert "RETURN_VALUE" not in out
    assert "least mean excess_risk (an oracle" in out


def test_an_existing_scheduler_is_reached_through_its_file(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(SMALL_TOML)
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"scheduler_file": str(tmp_path / "dask.json")},
    }
    with LocalCluster(n_workers=1, processes=False, protocol="tcp", **options):
        command("run", "s.toml", "--scheduler", "dask.json")
    assert len(chunk_files(tmp_path / "results/small.zarr")) == 6


def test_new_writes_a_valid_scenario_and_overwrites_nothing(command, tmp_path):
    command("new", tmp_path / "my étude")
    plan = command("check", tmp_path / "my étude.toml", "--pilot").out
    assert "my étude is valid: 9,200 fits in 40 files" in plan
    assert "on one core" in plan
    assert "exists already" in command("new", tmp_path / "my étude.toml", expect=2).err


def test_every_format_holds_the_same_summary(command, store):
    rows = json.loads(command("summary", store, "--format", "json").out)
    assert [
        float(row["estimate"])
        for row in csv.DictReader(io.StringIO(command("summary", store, "--format", "csv").out))
    ] == [row["estimate"] for row in rows]
    direct = svmstudy.open_results(store)["d/squares"]["excess_risk"].sel(n=40).mean()
    (row,) = [
        r for r in rows if (r["method"], r["metric"], r["n"]) == ("squares", "excess_risk", 40)
    ]
    assert row["estimate"] == pytest.approx(float(direct))
    assert "least gckl on each replicate" in rows[0]["tuning"]
    assert command("summary", store, "--format", "latex").out.count(r"\\") == len(rows) + 1


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["status"], "72 of 72 fits done"),
        (["summary", "--show", "quantiles"], "quantile q"),
        (["summary", "--show", "choices"], "n_lambda"),
        (["summary", "--show", "bounds"], "psi_bound"),
        (["summary", "--show", "needed"], "standard error 2% of the mean"),
        (["summary", "--select", "risk", "--over", "mean", "--metric", "norm2"], "least mean risk"),
        (["rates"], "Theorem 2.1"),
        (["rates", "--local"], "local_slope"),
        (["compare", "squares", "m"], "ratio"),
        (["replay", "d/m", "--n", 40, "--replicate", 5], "gckl_design"),
        (["export", "--tuned"], "distribution,method,n,replicate"),
    ],
    ids=str,
)
def test_commands_print_their_tables(command, store, arguments, shown):
    assert shown in command(arguments[0], store, *arguments[1:]).out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["summary", "--metric", "exces_risk"], 'Did you mean "excess_risk"'),
        (["rates", "--n-min", 40], "needs 3 sizes"),
        (["compare", "sqares"], 'Did you mean "squares"'),
        (["replay", "m", "--n", 41], "not 41"),
    ],
    ids=str,
)
def test_bad_arguments_exit_with_2(command, store, arguments, cause):
    assert cause in command(arguments[0], store, *arguments[1:], expect=2).err


@pytest.mark.slow
def test_consistency_prints_its_table_and_draws(command, tmp_path):
    out = command(
        "consistency", "hinge q = 3", "zero_one", "--out", tmp_path / "c.png", "--format", "json"
    ).out
    assert [(row["consistent"], row["c"]) for row in json.loads(out)] == [
        ("yes", "2"),
        ("yes", "none"),
    ]
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")


def test_durations_are_read_as_people_and_slurm_write_them():
    assert [
        parse_duration(text) for text in ("90", "1h30m", "2 min", "01:30:00", "1-00:00:01")
    ] == [90, 5400, 120, 5400, 86401]
    with pytest.raises(InputError):
        parse_duration("1:30")  # minutes to Slurm, and hours to most people


def test_a_run_says_why_sizes_that_it_no_longer_lists_are_short_of_replicates(
    run, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(SMALL_TOML)
    run(tmp_path / "s.toml", tmp_path / "results/small.zarr", replicates=2)
    (tmp_path / "s.toml").write_text(SMALL_TOML.replace("17, 33, 65", "17, 33"))
    run(tmp_path / "s.toml", tmp_path / "results/small.zarr")
    assert "also holds n = 65" in command("run", "s.toml").err
