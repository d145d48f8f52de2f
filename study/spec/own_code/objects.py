"""Makes a component from a user's class, function or estimator, with a scenario's parameters."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from ...components import coerce, parameters_of


def accepted_keys(found: Any) -> list[str] | None:
    if any(test(found) for test in (inspect.isclass, inspect.isfunction)):
        return None if inspect.getfullargspec(found).varkw else list(parameters_of(found))
    return list(found.get_params()) if hasattr(found, "get_params") else []


def make_own(found: Any, adopt: Callable[[Any], Any], /, **given: Any) -> Any:
    arguments = {key: _with_whole_keys(value) for key, value in given.items()}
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
