"""Exact derivatives of a formula in z, and their evaluation on arrays.

A term is a number, "z", or a tuple of an operation's name and its arguments. Equal terms are
computed once.
"""

import ast
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from ..distributions.expression import CONNECTIVES, CONSTANTS, FUNCTIONS, OPERATORS
from ..errors import require
from ..numerics import FloatArray

Term = Any
COMPARISONS = ("Lt", "LtE", "Gt", "GtE", "Eq", "NotEq")


def _either(lead: FloatArray, ahead: FloatArray, behind: FloatArray) -> FloatArray:
    """At a tie it is the mean, like the slope of abs, so that two corners that cancel do so."""
    chosen = np.where(lead > 0, ahead, behind)
    return chosen if lead.all() else np.where(lead == 0, (ahead + behind) / 2, chosen)


OPERATIONS: dict[str, Callable[..., Any]] = {
    **{kind.__name__: function for kind, function in OPERATORS.items()},
    **FUNCTIONS,
    **CONNECTIVES,
    "max": np.maximum,
    "min": np.minimum,
    "square": np.square,
    "log1p": np.log1p,
    "expit": lambda u: 1 / (1 + np.exp(-u)),  # SciPy's takes three times as long
    "softplus": lambda u: np.log1p(np.exp(-np.abs(u))) + np.maximum(u, 0),
    "either": _either,
}


def term(name: str, *arguments: Term) -> Term:
    """Simplified, and with the usual forms of 1 + exp(u) rewritten so that they cannot overflow."""
    if all(isinstance(each, float) for each in arguments):
        with np.errstate(all="ignore"):
            return float(OPERATIONS[name](*map(np.float64, arguments)))
    match name, *arguments:
        case ("Mult", 0, _) | ("Mult", _, 0) | ("Div", 0, _):
            return 0.0
        case ("Add", 0, u) | ("Add" | "Sub", u, 0) | ("Mult", 1, u) | ("Mult" | "Div", u, 1):
            return u
        case ("UAdd", u) | ("USub", ("USub", u)) | ("Pow", u, 1):
            return u
        case ("Sub", 0, u) | ("Mult", -1, u):
            return term("USub", u)
        case ("Add" | "Mult", u, float() as number):
            return term(name, number, u)
        case ("Mult", float() as first, ("Mult", float() as second, u)):
            return term("Mult", first * second, u)
        case ("Div", u, float() as number) if number:
            return term("Mult", 1 / number, u)
        case ("Pow", u, 2):
            return ("square", u)
        case ("Pow", np.e, u):
            return ("exp", u)
        case ("log2" | "log10", u):
            return term("Div", term("log", u), float(np.log(int(name[3:]))))
        case ("log", ("Add", 1, ("exp", u))):
            return ("softplus", u)
        case ("log", ("Add", 1, u)):
            return ("log1p", u)
        case ("log", ("expit", u)):
            return ("USub", ("softplus", term("USub", u)))
        case ("Div", top, ("Add", 1, ("exp", u))):
            is_odds = top == ("exp", u)
            return ("expit", u) if is_odds else term("Mult", top, ("expit", term("USub", u)))
        case ("where" | "either", _, float() as u, v) if u == v:
            return u
    return (name, *arguments)


def read_term(node: ast.expr, values: Mapping[str, float]) -> Term:
    """From a checked formula, with the parameters put in."""

    def inner(child: ast.expr) -> Term:
        return read_term(child, values)

    match node:
        case ast.Constant(value=float() as number):
            return number
        case ast.Name(id=name):
            return {**CONSTANTS, **values}.get(name, "z")
        case ast.UnaryOp(op=op, operand=operand):
            return term(type(op).__name__, inner(operand))
        case ast.BinOp(left=left, op=op, right=right):
            return term(type(op).__name__, inner(left), inner(right))
        case ast.BoolOp(op=connective, values=parts):
            return term(type(connective).__name__, *map(inner, parts))
        case ast.Compare(left=left, ops=ops, comparators=rest):
            sides = zip(ops, pairwise(map(inner, [left, *rest])), strict=True)
            return term("And", *(term(type(op).__name__, *pair) for op, pair in sides))
        case ast.Call(func=ast.Name(id="clip"), args=[middle, low, high]):
            return term("min", term("max", inner(middle), inner(low)), inner(high))
        case ast.Call(func=ast.Name(id="min" | "max" as name), args=parts):
            return reduce(lambda u, v: term(name, u, v), map(inner, parts))
    assert isinstance(node, ast.Call)
    return term(ast.unparse(node.func), *map(inner, node.args))


# The slope of each function of one argument u
SLOPES = {
    "USub": "-1.0",
    "square": "2.0 * u",
    "abs": "sign(u)",
    "sqrt": "0.5 / sqrt(u)",
    "exp": "exp(u)",
    "log": "1.0 / u",
    "log1p": "1.0 / (1.0 + u)",
    "softplus": "expit(u)",
    "expit": "expit(u) * expit(-u)",
    "logit": "1.0 / (u * (1.0 - u))",
    "sin": "cos(u)",
    "cos": "-sin(u)",
    "tan": "1.0 + tan(u) ** 2.0",
    "tanh": "4.0 * (expit(2.0 * u) * expit(-2.0 * u))",
    "arctan": "1.0 / (1.0 + u ** 2.0)",
    "erf": "2.0 / sqrt(pi) * exp(-u ** 2.0)",
    "ndtr": "exp(-0.5 * u ** 2.0) / sqrt(2.0 * pi)",
}


@lru_cache(maxsize=1024)
def derivative(of: Term) -> Term:
    if not isinstance(of, tuple):
        return float(of == "z")
    name, u, *others = of
    require(name not in ("Mod", "floor", "ceil"), "a loss cannot take %, floor or ceil of z")
    if name in ("where", "either"):
        return term(name, u, *map(derivative, others))
    if name in (*COMPARISONS, *CONNECTIVES, "Not", "sign"):
        return 0.0
    du = derivative(u)
    if name in SLOPES:
        return term("Mult", du, read_term(ast.parse(SLOPES[name], mode="eval").body, {"u": u}))
    (v,) = others
    dv = derivative(v)
    match name:
        case "Add" | "Sub":
            return term(name, du, dv)
        case "Mult":
            return term("Add", term("Mult", du, v), term("Mult", u, dv))
        case "Div":
            return term("Div", term("Sub", du, term("Mult", dv, of)), v)
        case "max":
            return term("either", term("Sub", u, v), du, dv)
        case "min":
            return term("either", term("Sub", v, u), du, dv)
    by_base = term("Mult", du, term("Mult", v, term("Pow", u, term("Sub", v, 1.0))))
    return term("Add", by_base, term("Mult", dv, term("Mult", of, term("log", u))))


def switches(of: Term) -> Iterator[Term]:
    """The terms at whose zeros a formula may change from one smooth piece to another."""
    if not isinstance(of, tuple):
        return
    name, *arguments = of
    if name in ("abs", "sign", "sqrt"):
        yield arguments[0]
    if name in ("min", "max", *COMPARISONS):
        yield term("Sub", *arguments)
    for each in arguments:
        yield from switches(each)


class Program:
    """A term as a function of z. `steps` append to the `numbers`, which z follows."""

    def __init__(self, of: Term) -> None:
        places: dict[Term, None] = {}

        def visit(each: Term) -> None:
            if each not in places:
                for argument in each[1:] if isinstance(each, tuple) else ():
                    visit(argument)
                places[each] = None

        visit(of)
        self.numbers = [each for each in places if isinstance(each, float)]
        calls = [each for each in places if isinstance(each, tuple)]
        index = {each: i for i, each in enumerate([*self.numbers, "z", *calls])}
        self.steps = [(name, [index[each] for each in rest]) for name, *rest in calls]
        self.result = index[of]

    def __call__(self, z: FloatArray) -> FloatArray:
        values: list[Any] = [*self.numbers, z]
        with np.errstate(all="ignore"):
            for name, arguments in self.steps:
                values.append(OPERATIONS[name](*[values[i] for i in arguments]))
        result = values[self.result]
        return np.asarray(result) if self.steps else np.full(np.shape(z), result)
