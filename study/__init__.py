"""Monte Carlo studies of support vector machines and related classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import pickles  # noqa: F401
from .errors import DamagedStoreError, InputError, StoreError
from .fit_status import Status

if TYPE_CHECKING:
    from .estimators import KernelClassifier
    from .finishing.run import run
    from .finishing.submitting import cancel
    from .finishing.verify import verify
    from .fits import Fits, fit_path
    from .operations.archive import archive
    from .operations.check import check
    from .operations.merge import merge
    from .operations.replay import replay
    from .operations.sample import sample
    from .operations.status import status
    from .spec.load import load_scenario
    from .spec.model import Scenario
    from .store.dropping import drop
    from .store.read import open_results

# Imported on first use, so that `svmstudy --help` loads neither Dask, Numba nor xarray.
_MODULES = {
    "Fits": ".fits",
    "KernelClassifier": ".estimators",
    "Scenario": ".spec.model",
    "archive": ".operations.archive",
    "cancel": ".finishing.submitting",
    "check": ".operations.check",
    "drop": ".store.dropping",
    "fit_path": ".fits",
    "load_scenario": ".spec.load",
    "merge": ".operations.merge",
    "open_results": ".store.read",
    "replay": ".operations.replay",
    "run": ".finishing.run",
    "sample": ".operations.sample",
    "status": ".operations.status",
    "verify": ".finishing.verify",
}

__all__ = [
    "DamagedStoreError",
    "Fits",
    "InputError",
    "KernelClassifier",
    "Scenario",
    "Status",
    "StoreError",
    "archive",
    "cancel",
    "check",
    "drop",
    "fit_path",
    "load_scenario",
    "merge",
    "open_results",
    "replay",
    "run",
    "sample",
    "status",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name in ("analysis", "population"):
        return import_module(f".{name}", __name__)
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
