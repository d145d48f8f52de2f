"""`drop` takes a store apart, and `merge` puts it together again."""

import itertools
import shutil

import pytest

from helpers import chunk_files
from store_parts import RIDGE, SVM, SWEPT, TENT, killed, parsed, plan
from svmstudy import drop, merge, status
from svmstudy.store.catalogue import Catalogue

pytestmark = pytest.mark.slow
PAIRS = plan({"svm": SVM, "ridge": RIDGE}, {"tent": TENT, "swept": SWEPT}, n=20)


def test_a_dropped_method_is_gone_and_the_printed_command_brings_it_back(
    made, command, tmp_path, monkeypatch
):
    figure = {"source": "a book", "distribution": "tent", "metric": "risk", "value": 0.3}
    figures = {"published": [figure | {"method": label} for label in ("svm", "ridge")]}
    store = made(PAIRS | figures)
    before = parsed(store)
    monkeypatch.chdir(tmp_path)
    said = command("drop", store, "ridge").err
    assert "Moved tent/ridge, swept/ridge to" in said
    alone = PAIRS | {"methods": {"svm": SVM}, "published": figures["published"][:1]}
    assert parsed(store) == parsed(made(alone))
    command(*said.splitlines()[-1].split()[1:])
    assert parsed(tmp_path / "NEW.zarr") == before
    assert 'Did you mean "swept"' in command("drop", store, "swep", expect=2).err
    assert "nothing but" in command("drop", store, "svm", expect=2).err


@pytest.mark.filterwarnings("ignore:.*did not list")
def test_a_killed_drop_loses_nothing_and_the_same_command_finishes_it(made, tmp_path):
    whole = made(PAIRS)
    for survived in itertools.count():
        shutil.copytree(whole, store := tmp_path / f"k{survived}" / "s.zarr")
        if not killed(survived, lambda store=store: drop(store, "svm")):
            break
        drop(store, "svm")
        assert Catalogue.at(store).groups == ["tent/ridge", "swept/ridge"]
        shelves = [each for each in store.parent.glob("*.replaced/*") if chunk_files(each)]
        merge([*shelves, store], out=store.with_name("back.zarr"))
        assert status(store.with_name("back.zarr")).done == status(whole).done
    assert survived > 4
