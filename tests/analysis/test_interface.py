import importlib
import inspect
import pkgutil

import pytest
import xarray as xr

from svmstudy import InputError, analysis

PUBLIC = [getattr(analysis, name) for name in (*analysis.__all__, "report") if name != "Table"]
PUBLIC += [getattr(analysis.plots, name) for name in analysis.plots.__all__]
FITS = xr.Dataset(
    {name: (("n", "replicate"), [[0.0, 2]]) for name in ("risk", "status")},
    {"n": [9], "replicate": [0, 1]},
)
TREE = xr.DataTree.from_dict({"d/m": FITS})


def test_no_module_of_the_analysis_hides_a_public_function():
    for module in pkgutil.walk_packages(analysis.__path__, "svmstudy.analysis."):
        importlib.import_module(module.name)
    public = [getattr(analysis, name) for name in (*analysis.__all__, "report")]
    public += [getattr(analysis.plots, name) for name in analysis.plots.__all__]
    assert [found for found in public if inspect.ismodule(found) or not callable(found)] == []


@pytest.mark.parametrize("function", PUBLIC, ids=lambda function: function.__name__)
def test_results_of_the_wrong_type_are_refused_with_what_was_expected(function):
    _, *others = inspect.signature(function).parameters.values()
    required = [p for p in others if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    options = {"se": 1} if function is analysis.replicates_needed else {}
    for wrong in ([], [FITS], None, {"risk": 1}, FITS["risk"]):
        with pytest.raises(InputError, match=f"expected .*{type(wrong).__name__}"):
            function(wrong, *["risk"] * len(required), **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analysis.summarize(FITS, "risk", level="95%"), "level must lie"),
        (lambda: analysis.quantiles(FITS, "risk", "median"), "each q"),
        (lambda: analysis.select(FITS, keep=3), "keep must be a name"),
        (lambda: analysis.verdict(FITS, FITS), "result of rate"),
        (lambda: analysis.rate_table(TREE, n_min=[9]), "n_min must be a number"),
        (lambda: analysis.paper_table(TREE, rows=3), "rows and columns"),
        (lambda: analysis.export(TREE, None), "file must be a path"),
        (lambda: analysis.plots.rates(FITS, "risk", ax=[]), "one Matplotlib Axes"),
    ],
)
def test_an_option_of_the_wrong_type_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
