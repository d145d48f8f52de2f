import pytest

import svmstudy


@pytest.fixture(scope="session")
def stored(client, tmp_path_factory):
    """Runs a scenario into a store that a module's tests share, and so must not change."""

    def stored(scenario):
        out = tmp_path_factory.mktemp("shared") / "s.zarr"
        svmstudy.run(scenario, out=out, client=client)
        return out

    return stored
