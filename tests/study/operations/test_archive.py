"""An archive is read as a store is, and unpacked elsewhere it repeats the study."""

import shutil
import sys
import tomllib
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import random_array
from sklearn.neighbors import KNeighborsClassifier

import svmstudy
from helpers import assert_same_results, contents, study
from svmstudy import DamagedStoreError, InputError, archive, drop, merge, open_results
from svmstudy.store.catalogue import Catalogue
from svmstudy.store.prepare import prepare_store

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*where p is unknown"),
    pytest.mark.slow,
]
DATA = Path(__file__).parents[2] / "data"
RIDGE = {"loss": "squared", "kernel": "linear", "n_lambda": [1, 0.1]}
MINE = """\
from pathlib import Path

from tools.means import centre

Path("imported").touch()


def centroid(x, y, shift=0.0):
    beta = centre(x[y > 0]) - centre(x[y < 0])
    return {"beta": beta, "intercept": shift - beta @ centre(x)}


def spread(f, p, x, scale=1):
    return scale * abs(f)
"""
PAPER = """\
name = "paper"
question = "Does the centroid rule keep up?"
seed = 3
replicates = 2
block = 2
points = 64
n = [20, 30]
titles = { risk = "Test error" }

[distributions]
trial = { title = "A trial", data = "FOLDER/trial.csv", response = "outcome", positive = "ill" }
plane = { name = "twonorm", dimension = [2, 3] }

[methods.centroid]
fit = "mine:centroid"
parameters = { shift = [0, 0.5] }
metrics = ["default", { name = "mine:spread", scale = 2, as = "twice" }]
select = "train_error"

[methods.ridge]
loss = "squared"
kernel = "linear"
n_lambda = [1, 0.1]
rules = { best = { metric = "risk", title = "Oracle" } }
"""


def unpacked(file, folder):
    with zipfile.ZipFile(file) as opened:
        opened.extractall(folder)
    return folder / file.stem


def rewritten(file, out, edit):
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(out, "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))
    return out


@pytest.fixture(scope="module")
def paper(tmp_path_factory, client):
    """A folder with a finished study, and its zip."""
    folder, rng = tmp_path_factory.mktemp("author"), np.random.default_rng(0)
    columns = {"age": rng.random(80), "dose": rng.random(80), "outcome": ["ill", "well"] * 40}
    pd.DataFrame(columns).to_csv(folder / "trial.csv", index=False)
    (folder / "tools").mkdir()
    (folder / "tools" / "__init__.py").touch()
    (folder / "tools" / "means.py").write_text("import pandas\n\ncentre = lambda x: x.mean(0)\n")
    (folder / "mine.py").write_text(MINE)
    (folder / "private.py").write_text("PASSWORD = 1")
    (folder / "paper.toml").write_text(PAPER.replace("FOLDER", str(folder)))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        svmstudy.run("paper.toml", client=client)
        archive("results/paper.zarr", scenario="paper.toml")
    return folder


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_it_holds_what_is_needed_and_no_path_of_this_machine(paper, here):
    files = contents(unpacked(paper / "paper.zip", here))
    beside = "README.txt mine.py paper.toml requirements.txt tools/__init__.py tools/means.py"
    assert [name for name in files if not name.startswith("results/paper.zarr/")] == beside.split()
    for pin in (f"numpy=={np.__version__}", f"pandas=={pd.__version__}"):
        assert pin in files["requirements.txt"].decode()
    assert f"made with svmstudy {version('svmstudy')}" in files["README.txt"].decode()
    for private in (paper.parent.name, sys.prefix):
        assert [name for name, data in files.items() if private.encode() in data] == []


def test_every_reading_command_takes_the_zip_and_runs_none_of_its_code(paper, here, command):
    shutil.copy(paper / "paper.zip", here)
    shutil.copy(paper / "mine.py", here)
    replay = ["replay", "trial/ridge", "--n", 20]
    for name, *rest in [["table"], ["summary"], ["export"], ["status"], ["verify"], replay]:
        printed = command(name, "paper.zip", *rest).out
        assert printed and printed == command(name, paper / "results/paper.zarr", *rest).out
    assert "--scenario" in command("replay", "paper.zip", "plane/centroid", "--n", 20, expect=2).err
    assert "--scenario" in command("archive", "paper.zip", "--out", "b.zip", expect=2).err
    command("report", "paper.zip")
    assert [*contents(here)] == ["mine.py", "paper.html", "paper.zip"]


def test_code_that_only_the_store_names_is_not_imported_for_its_archive(run, here, monkeypatch):
    (here / "planted.py").write_text("open('imported', 'w').close()\nscore = abs")
    monkeypatch.syspath_prepend(here)
    run(study(RIDGE | {"metrics": ["default", "2 * risk"]}, n=20, points=64), "s.zarr")
    for file in here.rglob("zarr.json"):
        file.write_text(file.read_text().replace("2 * risk", "planted:score"))
    with pytest.warns(UserWarning, match='no scenario that you gave names "planted:score"'):
        archive("s.zarr")
    assert not (here / "imported").exists()


def test_writing_commands_refuse_the_zip(paper, here, command):
    shutil.copy(paper / "paper.zip", here)
    before = contents(here)
    for words in (["drop", "paper.zip", "ridge"], ["run", "lin2002", "--out", "paper.zip"]):
        assert "an archive is only read" in command(*words, expect=2).err
    assert contents(here) == before


@pytest.mark.filterwarnings("error:this replay")
def test_unpacked_it_has_nothing_to_run_and_repeats_every_value(paper, here, run, monkeypatch):
    monkeypatch.chdir(folder := unpacked(paper / "paper.zip", here))
    before = contents(store := folder / "results/paper.zarr")
    run("paper.toml", store)
    assert contents(store) == before
    svmstudy.replay(store, "trial/centroid", n=30, replicate=1, scenario="paper.toml")
    assert run("paper.toml", "again.zarr").attrs == open_results(paper / "paper.zip").attrs
    assert_same_results("again.zarr", paper / "results/paper.zarr")


def test_without_data_it_runs_once_the_recipient_brings_the_table(paper, here, run, command):
    source = paper / "results/paper.zarr", "--scenario", paper / "paper.toml"
    assert "holds the data of trial (80 rows" in command("archive", *source).err
    said = command("archive", *source, "--out", "bare.zip", "--without-data").err
    assert "leaves out the data of trial (80 rows" in said
    assert svmstudy.verify("bare.zip").ok
    with pytest.raises(InputError, match="archived without its data"):
        svmstudy.replay("bare.zip", "trial/ridge", n=20, replicate=0)
    store = (folder := unpacked(here / "bare.zip", here)) / "results/paper.zarr"
    assert [len(data) < 50 for data in contents(store / ".tables").values()] == [True]
    shutil.copy(paper / "trial.csv", folder)
    run(folder / "paper.toml", store)
    assert contents(store) == contents(unpacked(here / "paper.zip", here) / "results/paper.zarr")


def test_edited_code_and_bad_targets_are_refused(paper, here):
    shutil.copytree(paper, here / "copy")
    (here / "copy/mine.py").write_text(MINE.replace("shift - beta", "shift + beta"))
    with pytest.raises(InputError, match="the code was edited"):
        archive("copy/results/paper.zarr", scenario="copy/paper.toml")
    for out, message in [("copy/paper.zip", "exists"), ("a.tar", "ends in .zip")]:
        with pytest.raises(InputError, match=message):
            archive(DATA / "format1.zarr", out=out)


@pytest.mark.filterwarnings("ignore:some fits failed")
def test_what_no_file_can_describe_is_named_and_messages_lose_their_paths(run, here):
    def lost(x, y):
        if len(y) > 20 and x[0, 0] > 0.5:
            raise OSError("no /home/someone/notes/w.txt or ftp://me:word@host/a/b, and x/2/3")
        return {"beta": [1.0], "intercept": 0.0}

    scenario = study(RIDGE, points=64, replicates=6)
    scenario["methods"] |= {"lost": {"fit": lost}, "knn": {"estimator": KNeighborsClassifier(3)}}
    run(scenario, "s.zarr")
    with pytest.warns(UserWarning, match="The scenario leaves out") as caught:
        archive("s.zarr", scenario=scenario)
    assert ["d/lost" in str(caught[0].message), "d/knn" in str(caught[1].message)] == [True] * 2
    folder = unpacked(here / "study.zip", here)
    assert [*tomllib.loads((folder / "study.toml").read_text())["methods"]] == ["m"]
    assert "leaves out d/knn" in (folder / "README.txt").read_text()
    (failure,) = svmstudy.status("study.zip").failures
    assert failure.message.endswith("OSError: no w.txt or ftp://host/a/b, and x/2/3")


def test_a_study_in_rounds_is_repeated_with_its_rules(run, here):
    until = {"metric": "risk", "absolute_error": 0.05, "most": 40}
    scenario = study(RIDGE | {"widen": 2}, n=20, points=64, until=until, block=10, replicates=10)
    run(scenario, "s.zarr")
    with pytest.warns(UserWarning, match="lacks `until` and `widen`"):
        archive("s.zarr", out="fixed.zip")
    archive("s.zarr", scenario=scenario)
    for name in ("fixed", "study"):
        folder = unpacked(here / f"{name}.zip", here)
        run(folder / "study.toml", store := folder / "results/study.zarr")
        assert_same_results(store, "s.zarr")
    run(folder / "study.toml", "again.zarr")
    assert_same_results("again.zarr", "s.zarr")


def test_it_says_where_the_scenario_asks_for_less_than_the_store_has(run, here):
    scenario = study(RIDGE, n=20, points=64, replicates=2)
    run(scenario, "s.zarr")
    run(scenario | {"methods": {"longer": RIDGE}, "replicates": 4}, "s.zarr")
    with pytest.warns(UserWarning, match="replicates or grid values of d/longer than the scenario"):
        archive("s.zarr")
    assert "d/longer than" in (unpacked(here / "study.zip", here) / "README.txt").read_text()


def tables():
    rng = np.random.default_rng(0)
    frame, test = (pd.DataFrame({"x2": rng.random(40), "x1": rng.random(40)}) for _ in range(2))
    labels = {"y": [0, 1] * 20}
    split = {"data": frame.assign(**labels), "response": "y", "n": "all"}
    return {
        "split": split | {"test": {"data": test.assign(**labels)}},
        "covariates": {"p": "x1", "design": {"data": frame}, "test": {"design": {"data": test}}},
        "sparse": {"data": (random_array((40, 9), density=0.4, rng=rng), labels["y"])},
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*tables(), "format1", "format2"])
def test_the_scenario_names_the_stored_groups(here, name):
    if name in tables():
        prepare_store("s.zarr", svmstudy.load_scenario(study(RIDGE, tables()[name], n=20)))
    store = "s.zarr" if name in tables() else DATA / f"{name}.zarr"
    archive(store, out="a.zip")
    (file,) = unpacked(here / "a.zip", here).glob("*.toml")
    specs = {group.path: group.canonical() for group in svmstudy.load_scenario(file).groups}
    assert specs == {group.path: group.spec for group in Catalogue.at(store)}


@pytest.mark.parametrize("name", ["split", "covariates"])
def test_without_data_is_refused_where_a_curve_holds_rows(here, name):
    scenario = study(RIDGE | {"metrics": ["default", "curve"]}, tables()[name], n=20)
    prepare_store("s.zarr", svmstudy.load_scenario(scenario))
    with pytest.raises(InputError, match="`curve` in d/m are rows of a table"):
        archive("s.zarr", without_data=True)
    assert not [*here.glob("*.zip")]


def test_a_damaged_or_strange_zip_is_refused(paper, here):
    file = paper / "paper.zip"
    (here / "cut.zip").write_bytes(file.read_bytes()[:-200])
    with pytest.raises(InputError, match="only a part of one"):
        open_results("cut.zip")
    shutil.make_archive("tools", "zip", paper / "tools")
    with pytest.raises(InputError, match="holds no svmstudy store"):
        open_results("tools.zip")
    for old, new in [(b'"plane', b'"../plane'), (b'"vlen-utf8"', b'"numcodecs.json2"')]:
        rewritten(file, "odd.zip", lambda name, data, pair=(old, new): data.replace(*pair))
        with pytest.raises(DamagedStoreError, match=r"odd.zip/zarr.json is lost or damaged"):
            merge(["odd.zip"], out="out/s.zarr")
    assert not (here / "out").exists()
    shutil.make_archive("by hand", "zip", paper / "results")
    assert_same_results("by hand.zip", file)


def test_merge_drop_and_archive_take_urls(s3, run, here):
    above, scenario = s3.rpartition("/")[0], study(RIDGE, tables()["split"] | {"n": 20})
    scenario["methods"]["other"] = RIDGE | {"n_lambda": 3}
    run(scenario, s3)
    scenario["distributions"]["d"]["n"] = 30
    run(scenario, "local.zarr")
    merge([s3, "local.zarr"], out=(both := f"{above}/both.zarr"))
    aside = drop(both, "other")
    merge([both, aside], out="back.zarr")
    run(
        scenario | {"distributions": {"d": scenario["distributions"]["d"] | {"n": 20}}},
        "local.zarr",
    )
    assert_same_results("back.zarr", "local.zarr")
    for url in (f"{above}/a.zip", f"{above.rpartition('/')[0]}/{here.name}.zip"):
        assert archive(both, out=url).path == url
        assert_same_results(url, both)
    archive(url, out="a.zip")
    for data in contents(unpacked(here / "a.zip", here)).values():
        assert not [word for word in (b"test-secret", b"127.0.0.1", b"s3://") if word in data]
    with pytest.raises(InputError, match="never overwritten"):
        merge(["local.zarr"], out=both)
