"""The text of one function, without its comments, its layout or its neighbours."""

import ast
import copy
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any


def source_text(code: CodeType) -> Any:
    """The source printed anew. Bytecode, which differs between Pythons, stands in if there is no
    source, or if the file was edited since the import and so is not what would run."""
    linecache.checkcache(code.co_filename)
    tree, compiled = _read("".join(linecache.getlines(code.co_filename)))
    nodes = [node for node in ast.walk(tree) if _defines(node, code)] if code in compiled else []
    if not nodes:
        constants = [source_text(c) if isinstance(c, CodeType) else c for c in code.co_consts]
        return [code.co_code, code.co_names, code.co_varnames, constants]
    innermost = copy.deepcopy(nodes[-1])
    for node in ast.walk(innermost):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(innermost)


def with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner_code(constant)


@lru_cache(maxsize=16)
def _read(text: str) -> tuple[ast.Module, list[CodeType]]:
    """A notebook compiles each statement alone, which gives other bytecode than a file does."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            units = [tree, *(ast.Module([statement], []) for statement in tree.body)]
            compiled = [compile(unit, "", "exec", dont_inherit=True) for unit in units]
    except (SyntaxError, ValueError):
        return ast.Module([], []), []
    return tree, [code for unit in compiled for code in with_inner_code(unit)]


def _defines(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first_line = min([node.lineno, *(each.lineno for each in node.decorator_list)])
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if not isinstance(node, ast.Lambda) or code.co_name != "<lambda>":
        return False
    # Lambdas can share a line, so one is known by the columns of its instructions.
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if d]
    body: Any = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    inside = [start <= first and last <= end for first, last in spans]
    return node.lineno == code.co_firstlineno and bool(inside) and all(inside)
