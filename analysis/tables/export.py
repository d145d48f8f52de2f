"""Every fit as a row of tidy CSV."""

import os
import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import TextIO

import numpy as np
import pandas as pd
import xarray as xr

from svmstudy.errors import require
from svmstudy.paths import user_path

from ..estimates.datasets import (
    PENDING,
    WANTED,
    Results,
    groups_of,
    is_wanted,
    stored_name,
    without_vectors,
)
from ..estimates.meanings import renamed, scoring_of
from ..estimates.tuning import Overrides, competitors, tune, tuning_warnings
from .formats import as_csv

ROWS_AT_ONCE = 200_000


def export(
    tree: Results,
    file: TextIO | str | os.PathLike[str],
    *,
    tuned: bool = False,
    field: str | None = None,
) -> int:
    """Write every fit as a row of CSV.

    A column that a group lacks is empty, as is the status of a fit that has not run. A metric of
    your own called `distribution`, `method` or `tuning` gets the prefix `metric_`, and a kernel's
    parameter of such a name `kernel_`.

    Parameters
    ----------
    tree : DataTree or path
        A whole store.
    file : path or open text file
    tuned : bool
        Only the fits that each group's rule chose. Each of its `rules` is a method, METHOD/RULE.
    field : str, optional
        A field with a dimension of its own, such as `curve`. These are left out, with a warning,
        unless one is named here. Then each of its values gets a row.

    Returns
    -------
    int
        The number of rows.

    Examples
    --------
    >>> rows = analysis.export("results/lin2002.zarr", "tuned.csv", tuned=True)
    """
    is_file = isinstance(file, str | os.PathLike) or hasattr(file, "write")
    require(is_file, f"file must be a path or an open text file, got {type(file).__name__}")
    groups = {}
    whole = groups_of(tree)
    if tuned:
        whole = {k: v for path, data in whole.items() for k, v in competitors(path, data).items()}
    field = field and stored_name(field, *whole.values())
    for path, data in whole.items():
        if field and field not in data:
            continue
        chosen = _exported_fields(tune(data, Overrides()) if tuned else data, field)
        for text in tuning_warnings(chosen):
            warnings.warn(f"{path}: {text}", stacklevel=2)
        basis = ["scored_on"] if scoring_of(data) else []
        groups[path] = renamed(chosen, ["distribution", "method", "tuning", *basis])
    if not isinstance(file, str | os.PathLike):
        return _write(groups, file, tuned)
    target = user_path(file)
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("w", encoding="utf-8", newline="") as opened:
        return _write(groups, opened, tuned)


def _exported_fields(data: xr.Dataset, field: str | None) -> xr.Dataset:
    scalars = without_vectors(data)
    if field:
        require(field not in scalars, f'"{field}" has one value for each fit, and needs no --field')
        return data[[field, "status"]]
    for name in data.data_vars.keys() - scalars.data_vars.keys():
        message = f"{name} has several values for each fit, and is exported by --field {name}"
        warnings.warn(message, stacklevel=3)
    return scalars


def _widest(data: xr.Dataset) -> xr.DataArray:
    return max(data.data_vars.values(), key=lambda values: values.ndim)


def _write(groups: dict[str, xr.Dataset], file: TextIO, tuned: bool) -> int:
    columns = dict.fromkeys(["distribution", "method", "n", "replicate"])
    for kind in ("coords", "data_vars"):
        columns |= {str(name): None for data in groups.values() for name in getattr(data, kind)}
    has_basis = any(map(scoring_of, groups.values()))
    columns |= {"scored_on": None} if has_basis else {}
    columns |= {"tuning": None} if tuned else {}
    columns = {name: None for name in columns if name not in (WANTED, PENDING)}
    file.write(as_csv(pd.DataFrame(columns=list(columns))))
    rows = 0
    for path, data in groups.items():
        distribution, method = path.split("/", 1)
        labels = {
            "distribution": distribution,
            "method": method,
            "tuning": data.attrs.get("tuning"),
        }
        if scoring := scoring_of(data):
            labels["scored_on"] = scoring.basis
        for piece in _pieces(data):
            frame = piece.to_dataframe(list(_widest(piece).dims)).reset_index().assign(**labels)
            if WANTED in frame:
                frame = frame[frame["replicate"] < frame[WANTED]].copy()
            frame["status"] = frame["status"].astype("Int64")
            file.write(as_csv(frame.reindex(columns=list(columns)), header=False))
            rows += len(frame)
    return rows


def _pieces(data: xr.Dataset) -> Iterator[xr.Dataset]:
    count = data.sizes["replicate"]
    step = max(1, ROWS_AT_ONCE * count * data.sizes["n"] // _widest(data).size)
    for size in range(data.sizes["n"]):
        end = (
            int(is_wanted(data.isel(n=[size])).sum("replicate").max()) if WANTED in data else count
        )
        for start, stop in pairwise([*np.arange(0, end, step), end]):
            yield data.isel(n=[size], replicate=slice(start, stop)).compute()
