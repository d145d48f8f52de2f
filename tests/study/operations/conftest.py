import itertools
from contextlib import nullcontext

import pytest

from svmstudy.finishing.run import run_rounds
from svmstudy.operations.run import Workers, load_for_running
from svmstudy.store.prepare import prepare_store


@pytest.fixture
def made(client, tmp_path):
    """The path of a store on which these scenarios have run in turn. Unlike `run` it does not
    open the results, which takes a third of the time."""
    numbers, workers = itertools.count(), Workers(lambda _: nullcontext(client))

    def made(*scenarios):
        store = tmp_path / f"part{next(numbers)}.zarr"
        for scenario in (load_for_running(each, None) for each in scenarios):
            run_rounds(store, scenario, prepare_store(store, scenario), workers)
        return store

    return made
