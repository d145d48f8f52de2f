"""Formulas for p: arithmetic on arrays, with no way to reach an attribute, an import or a file."""

import ast
import math
import re
import threading
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special
from simpleeval import SimpleEval

from ..errors import InputError, require, unknown
from ..numerics import FloatArray

LONGEST_FORMULA = 10_000
DEEPEST_FORMULA = 150

COORDINATE = re.compile(r"\bx[0-9]*\b")
CONSTANTS = {"pi": math.pi, "e": math.e}
ONE_ARGUMENT: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in "abs sign sqrt exp log log2 log10 sin cos tan tanh arctan floor ceil".split()  # noqa: SIM905
    },
    "expit": special.expit,
    "logit": special.logit,
    "erf": special.erf,
    "ndtr": special.ndtr,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **ONE_ARGUMENT,
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
    "clip": np.clip,
    "where": np.where,
}
ARGUMENT_COUNTS = {"min": range(2, 1000), "max": range(2, 1000), "clip": [3], "where": [3]}
ALIASES = {"ln": "log", "atan": "arctan", "pnorm": "ndtr", "plogis": "expit", "ifelse": "where"}
ALIASES |= {"minimum": "min", "maximum": "max", "pmin": "min", "pmax": "max"}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    # As numbers, so that (x < a) + (x < b) adds and does not "or".
    ast.Lt: lambda a, b: 1.0 * np.less(a, b),
    ast.LtE: lambda a, b: 1.0 * np.less_equal(a, b),
    ast.Gt: lambda a, b: 1.0 * np.greater(a, b),
    ast.GtE: lambda a, b: 1.0 * np.greater_equal(a, b),
    ast.Eq: lambda a, b: 1.0 * np.equal(a, b),
    ast.NotEq: lambda a, b: 1.0 * np.not_equal(a, b),
    ast.Not: lambda a: 1.0 * np.logical_not(a),
}
CONNECTIVES: dict[str, Callable[..., Any]] = {
    "And": lambda *values: 1.0 * reduce(np.logical_and, values),
    "Or": lambda *values: 1.0 * reduce(np.logical_or, values),
}
AS_TYPED = str.maketrans(
    {"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "π": "pi", "≤": "<=", "≥": ">=", "≠": "!="}
)


def canonical_formula(text: str, variables: Iterable[str]) -> str:
    """The formula checked and printed anew, so that its spelling changes no sample."""
    require(len(text) <= LONGEST_FORMULA, f"a formula may have {LONGEST_FORMULA:,} characters")
    require("#" not in text, "a formula cannot hold a comment")
    plain = re.sub(r"\s+", " ", unicodedata.normalize("NFC", text).translate(AS_TYPED)).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(plain, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", "it is nested too deeply")
        raise InputError(
            f'cannot read the formula "{text:.80}": {cause}. Write products with *, as in 2*x'
        ) from None
    return ast.unparse(_checked(tree, [*variables, *CONSTANTS], 1))


def _checked(node: ast.expr, names: list[str], depth: int) -> ast.expr:
    require(depth <= DEEPEST_FORMULA, f"a formula may nest {DEEPEST_FORMULA} operations")

    def inner(child: ast.expr) -> ast.expr:
        return _checked(child, names, depth + 1)

    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            require(abs(value) < 1e308, "a number in the formula is too large")
            return ast.Constant(float(value))
        case ast.Name(id=name):
            if name not in names:
                raise InputError(unknown("variable", name, names[:50]))
            return node
        case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
            return ast.UnaryOp(op, inner(operand))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            return ast.BinOp(inner(left), op, inner(right))
        case ast.Compare(left=left, ops=ops, comparators=rest) if {*map(type, ops)} <= {*OPERATORS}:
            return ast.Compare(inner(left), ops, [*map(inner, rest)])
        case ast.BoolOp(op=connective, values=values):
            return ast.BoolOp(connective, [*map(inner, values)])
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr()) | ast.UnaryOp(op=ast.Invert()):
            raise InputError("write & as and, | as or, and ~ as not")
        case ast.Call(func=ast.Name(id=given), args=arguments, keywords=[]):
            name = ALIASES.get(given.lower(), given.lower())
            require(name in FUNCTIONS, unknown("function", given, FUNCTIONS))
            counts = ARGUMENT_COUNTS.get(name, [1])
            require(len(arguments) in counts, f"{name} takes {counts[0]} argument(s)")
            return ast.Call(ast.Name(name), [inner(argument) for argument in arguments], [])
        case ast.Tuple():
            raise InputError("a comma stands outside a function call. Write decimals as 0.5")
    raise InputError(
        f"{type(node).__name__} syntax is not allowed in a formula. It may hold numbers, "
        f"variables, + - * / ** % < <= > >= == != and or not, and the functions "
        f"{', '.join(FUNCTIONS)}"
    )


@lru_cache(maxsize=256)
def _parsed(formula: str) -> ast.expr:
    return ast.parse(formula, mode="eval").body


class _Elementwise(ast.NodeTransformer):
    """Python's `and`, `or` and a < b < c ask a whole array for one truth, so they become calls."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return ast.Call(ast.Name(type(node.op).__name__), [*map(self.visit, node.values)], [])

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides = pairwise(map(self.visit, [node.left, *node.comparators]))
        links: list[ast.expr] = [
            ast.Compare(a, [op], [b]) for op, (a, b) in zip(node.ops, sides, strict=True)
        ]
        return ast.Call(ast.Name("And"), links, []) if links[1:] else links[0]


@lru_cache(maxsize=256)
def _executable(formula: str) -> Any:
    return _Elementwise().visit(ast.parse(formula, mode="eval").body)


@lru_cache(maxsize=256)
def coordinates_in(*formulas: str) -> dict[str, int]:
    """The variables x, x1, x2 … that the formulas use, each with its column."""
    names = {name for formula in formulas for name in COORDINATE.findall(formula)}
    return {name: int(name[1:] or 1) - 1 for name in sorted(names)}


@lru_cache(maxsize=256)
def complement(formula: str) -> str | None:
    """A formula for 1 - p that keeps its digits where p rounds to 1, if p has a usual form."""
    match _parsed(formula):
        case ast.Call(func=ast.Name(id="expit" | "ndtr" as link), args=[index]):
            return f"{link}(-({ast.unparse(index)}))"
        case ast.BinOp(left=ast.Constant(value=1), op=ast.Sub(), right=rest):
            return ast.unparse(rest)
        case ast.BinOp(left=top, op=ast.Div(), right=ast.BinOp(left=a, op=ast.Add(), right=b)):
            part, *terms = map(ast.unparse, (top, a, b))
            if part in terms:
                terms.remove(part)
                return f"1.0 / (1.0 + ({part}) / ({terms[0]}))"
    return None


@lru_cache(maxsize=256)
def _evaluator(thread: int) -> Any:
    """One for each thread, since making one costs more than a formula does."""
    return SimpleEval(operators=OPERATORS, functions=FUNCTIONS | CONNECTIVES)


def evaluate(formula: str, variables: Mapping[str, FloatArray | float]) -> FloatArray:
    """`formula` is canonical."""
    evaluator = _evaluator(threading.get_ident())
    evaluator.names = {**CONSTANTS, **variables}
    with np.errstate(all="ignore"):
        return np.asarray(evaluator.eval(formula, previously_parsed=_executable(formula)), float)
