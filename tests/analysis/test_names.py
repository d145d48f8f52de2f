import importlib
import inspect
import pkgutil

from svmstudy import analysis


def test_no_module_of_the_analysis_hides_a_public_function():
    for module in pkgutil.walk_packages(analysis.__path__, "svmstudy.analysis."):
        importlib.import_module(module.name)
    public = [getattr(analysis, name) for name in (*analysis.__all__, "report")]
    public += [getattr(analysis.plots, name) for name in analysis.plots.__all__]
    assert [found for found in public if inspect.ismodule(found) or not callable(found)] == []
