"""`~` means the home folder in every path, also where no shell expands it."""

import json
import os

import pytest

import svmstudy
from helpers import SMALL_TOML


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    (tmp_path / "work").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "home"


@pytest.mark.slow
def test_every_command_reads_and_writes_under_the_home_folder(home, run, command):
    one_setting = SMALL_TOML.replace("[0.1, 0.2]", "0.1").replace("17, 33, 65", "17")
    (home / "small.toml").write_text(one_setting.partition("n_lambda")[0] + "n_lambda = 1")
    run("~/small.toml", out="~/small.zarr")
    assert "4 of 4 fits done" in command("status", "~/small.zarr").out
    assert "0 damaged" in command("verify", "~/small.zarr").out
    command("report", "~/small.zarr", "--figures=~/figures")
    command("report", "~/small.zarr", "--out=~/new/page.html")
    command("export", "~/small.zarr", "--out=~/fits.csv")
    command("replay", "~/small.zarr", "tent/svm", "--n=17", "--sample=~/sample.csv")
    command("consistency", "hinge", "--out=~/losses/hinge.png")
    command("new", "~/mine")
    written = ["small.html", "new/page.html", "fits.csv", "sample.csv", "losses/hinge.png"]
    assert [name for name in [*written, "mine.toml"] if not (home / name).is_file()] == []
    assert list(home.glob("figures/*.pdf"))
    assert os.listdir() == []


def test_a_scheduler_file_is_found_under_the_home_folder(home, client, command):
    (home / "small.toml").write_text(SMALL_TOML)
    (home / "scheduler.json").write_text(json.dumps({"address": client.scheduler.address}))
    command("run", "~/small.toml", "--out=~/small.zarr", "--scheduler=~/scheduler.json")
    assert (svmstudy.open_results(home / "small.zarr")["tent/svm/status"] == 0).all()


def test_a_name_that_only_starts_with_a_tilde_is_a_plain_name(home):
    (home.parent / "work/~draft.toml").write_text(SMALL_TOML)
    assert svmstudy.load_scenario("~draft.toml").name == "small"
