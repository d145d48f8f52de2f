"""Makes a component from a user's class, function or estimator, with a scenario's parameters."""

import importlib
import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from ...components import coerce, parameters_of
from ...errors import InputError, require, unknown


def accepted_keys(found: Any) -> list[str] | None:
    if any(test(found) for test in (inspect.isclass, inspect.isfunction)):
        return None if inspect.getfullargspec(found).varkw else list(parameters_of(found))
    return list(found.get_params()) if hasattr(found, "get_params") else []


def make_own(found: Any, adopt: Callable[[Any], Any], /, **given: Any) -> Any:
    arguments = {key: _with_whole_keys(value) for key, value in given.items()}
    if str(getattr(found, "__module__", "")).startswith("sklearn."):
        arguments = {key: _with_estimators(key, value) for key, value in arguments.items()}
    if inspect.isclass(found):
        return adopt(found(**arguments))
    if hasattr(found, "get_params"):
        return adopt(unfitted(found).set_params(**arguments))
    if not arguments:
        return adopt(found)
    taken = accepted_keys(found)
    bound = partial(found, **{k: v for k, v in arguments.items() if taken is None or k in taken})
    vars(bound).update(vars(found))
    if "dimension" in arguments:  # which a distribution reads as an attribute
        vars(bound)["dimension"] = coerce(arguments["dimension"], int)
    return adopt(bound)


def _with_estimators(key: str, value: Any) -> Any:
    """Within a parameter of scikit-learn's, "sklearn.svm:SVC" is an estimator, and so is a table
    with that `name` and its parameters. Own code is left out, since it would not be hashed."""
    if isinstance(value, list):  # such as a pipeline's steps
        built = [_with_estimators("", each) for each in value]
        return tuple(built) if built and hasattr(built[-1], "get_params") else built
    table = dict(value) if isinstance(value, dict) else {"name": value}
    named = re.fullmatch(r"(sklearn(?:\.[a-z]\w*)*):(\w+)", str(table.pop("name", "")))
    if not named:
        require(
            value in (None, "drop", "passthrough") or not key.endswith("estimator"),
            f'"{key}" takes a class of scikit-learn, as {{ name = "sklearn.svm:SVC", C = 1 }}; got '
            f"{value!r:.80}. For any other, make the whole estimator in a file, and name that",
        )
        return value
    module = importlib.import_module(named[1])
    classes = {name: each for name, each in vars(module).items() if hasattr(each, "get_params")}
    require(named[2] in classes, unknown(f"estimator in {named[1]}", named[2], classes))
    known = parameters_of(classes[named[2]])
    for inner in table:
        require(inner in known, unknown(f"parameter of {named[2]}", inner, known))
    return make_own(classes[named[2]], _validated, **table)


def _validated(estimator: Any) -> Any:
    """An outer estimator checks the inner one only as it fits."""
    try:
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
    except ValueError as error:
        raise InputError(str(error)) from None
    return estimator


def _with_whole_keys(value: Any) -> Any:
    """TOML and JSON make every key text, and `class_weight` is keyed by the labels 0, 1 …"""
    if not isinstance(value, dict):
        return value
    return {int(key) if re.fullmatch(r"-?\d+", key) else key: v for key, v in value.items()}


def unfitted(found: Any) -> Any:
    if inspect.isclass(found) or not hasattr(found, "get_params"):
        return found
    from sklearn.base import clone  # slow to import, and only needed here

    return clone(found)
