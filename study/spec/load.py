"""Reads a scenario from a shipped name, a file or a dict."""

import os
import re
import tomllib
import unicodedata
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from svmstudy.scenarios import shipped_scenarios

from ..errors import InputError, require, unknown
from ..paths import user_path
from . import limits
from .data import is_labelled_table
from .distribution import DistributionSpec
from .method import MethodSpec
from .metric_formulas import read_set_size
from .metrics import check_variables
from .model import DEFAULT_FOLDS, DEFAULT_POINTS, Group, Scenario
from .own_code import CodeFinder
from .pairing import check_group, check_metrics_apply, check_until
from .paper import SENTENCES, read_line, read_main_metric, read_published, read_titles
from .places import Place, checked_label
from .read_distribution import read_distribution
from .read_method import read_method
from .sampling import names_all_rows, read_sizes
from .until import read_until

KEYS = ("name", "description", "seed", "replicates", "n", "block", "points", "until")
PAPER_KEYS = ("question", "main_metric", "titles", "published")
TUNING_KEYS = ("folds", "stratify", "tuning_n", "unlabelled_n")
SECTIONS = ("distributions", "methods")
ScenarioLike = str | os.PathLike[str] | Mapping[str, Any] | Scenario
Spec = TypeVar("Spec")
Edit = Callable[[str, Any], Any]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        size = path.stat().st_size
        require(size <= limits.FILE_BYTES, f"the file may have {limits.FILE_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError(f"{path}: the file is not UTF-8 text. Save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}{_culprit(text, error)}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None


def _culprit(text: str, error: tomllib.TOMLDecodeError) -> str:
    """The line at fault. A pasted no-break space or curly quote is hard to see, so it is named."""
    at = re.search(r"at line (\d+), column (\d+)", str(error))
    if not at:
        return ""
    line, column = text.split("\n")[int(at[1]) - 1], int(at[2]) - 1
    shown, character = f" in {line[:100]!r}", line[column : column + 1]
    if line.lstrip().startswith("[") and (character.isalpha() or character == " "):
        return f'{shown}. A label with spaces or accents goes in quotes, as in [methods."my SVM"]'
    if character.isascii():
        return shown
    return f"{shown}. The character there is {unicodedata.name(character, ascii(character))}"


def load_scenario(source: ScenarioLike, *, replicates: int | None = None) -> Scenario:
    """Check a scenario. An InputError lists every mistake, each with its file and key."""
    return load_with(source, replicates, lambda label, given: given)


def load_with(
    source: ScenarioLike, replicates: int | None, edit: Edit, finder: CodeFinder | None = None
) -> Scenario:
    """`edit` is given each distribution's label and keys, and returns the keys to read. A file's
    code is sought beside it, unless there is a `finder`."""
    if isinstance(source, Scenario):
        scenario = source
    elif isinstance(source, Mapping):
        scenario = read_scenario(
            _edited(source, edit), Place("scenario"), CodeFinder(Path.cwd()), None
        )
    else:
        path = _locate(source)
        finder = finder or CodeFinder(path.resolve().parent)
        given = _edited(read_toml(path), edit)
        scenario = read_scenario(given, Place(str(source)), finder, path.resolve())
    place = Place(str(scenario.file or "scenario"))
    if replicates is not None:
        count = place.count({"replicates": replicates}, "replicates", 1, limits.REPLICATES)
        scenario = replace(scenario, replicates=count)
    check_totals(scenario, place)
    return scenario


def check_totals(scenario: Scenario, place: Place) -> None:
    """At the most replicates that it can come to."""
    at_most = ""
    if scenario.until and scenario.until.most > scenario.replicates:
        scenario, at_most = replace(scenario, replicates=scenario.until.most), "at until.most "
    chunks = sum(len(scenario.sizes(group)) * group.cells for group in scenario.groups)
    chunks *= -(-scenario.replicates // scenario.block)
    if (fits := scenario.fits) > limits.FITS:
        place.report(f"{at_most}the study has {fits:,} fits, past the limit of {limits.FITS:,}")
    elif chunks > limits.CHUNKS:
        place.report(
            f"{at_most}the store would have {chunks:,} files, past {limits.CHUNKS:,}. Raise `block`"
        )
    place.raise_if_any()


def _edited(given: Mapping[str, Any], edit: Edit) -> Mapping[str, Any]:
    if not isinstance(entries := given.get("distributions"), Mapping):
        return given
    return {**given, "distributions": {key: edit(str(key), entries[key]) for key in entries}}


def _locate(source: str | os.PathLike[str]) -> Path:
    path, shipped = user_path(source), shipped_scenarios()
    if path.is_file():
        return path
    if str(source).lower() in shipped:
        return shipped[str(source).lower()]
    nearby = [file.name for file in Path().glob("*.toml")]
    raise InputError(f"no such file, and {unknown('scenario', source, [*shipped, *nearby])}")


def read_scenario(given: Any, place: Place, finder: CodeFinder, file: Path | None) -> Scenario:
    table = place.table(given, [*KEYS, *TUNING_KEYS, *PAPER_KEYS, *SECTIONS])
    name = place.read(table, "name", str, file.stem if file else "study")
    with (place / "name").checking():
        name = checked_label(name)
    seed = place.count(table, "seed", 0, 2**128)
    replicates = place.count(table, "replicates", 1, limits.REPLICATES)
    block = place.count(table, "block", 1, limits.BLOCK, 10)
    folds = place.count(table, "folds", 2, 1000, DEFAULT_FOLDS)
    points = place.count(table, "points", 16, limits.POINTS, DEFAULT_POINTS)
    if points & (points - 1):
        (place / "points").report(f"Sobol points come in powers of 2, got {points}")
    description = place.read(table, "description", str, "")
    table = _with_all_rows_handed_on(table)
    sizes = read_sizes(table["n"], place / "n") if "n" in table else ()
    stratify = place.read(table, "stratify", bool, False)
    set_sizes = [read_set_size(table, key, place) for key in ("tuning_n", "unlabelled_n")]

    distributions = _read_section(
        table, "distributions", partial(read_distribution, sizes=sizes), place, finder
    )
    if "n" not in table and not (distributions and all(d and d.n for d in distributions.values())):
        place.report('the key "n" is missing')
    methods = _read_section(table, "methods", read_method, place, finder)
    if len(distributions) * len(methods) > limits.GROUPS:
        place.report(f"distributions times methods may be {limits.GROUPS:,}")
        place.raise_if_any()
    groups = []
    for label, method in methods.items():
        if method is None:
            continue
        at, own = place / "methods" / label, []
        for where, distribution in _distributions_of(method, distributions, at).items():
            path = f"{where}/{label}"
            group = Group(path, distribution, method, seed, points, folds, stratify, *set_sizes)
            own += [group] if check_group(group, distribution.n or sizes, block, at) else []
        check_metrics_apply(own, at / "metrics")
        groups += own
    until = None
    if "until" in table:
        until = read_until(table["until"], groups, replicates, place / "until")
        check_until(until, groups, place / "until")
    place.raise_if_any()
    study = Scenario(name, description, replicates, sizes, block, tuple(groups), file, until)
    study = replace(
        study,
        question=read_line(table, "question", place, SENTENCES),
        main_metric=read_main_metric(table, groups, place),
        titles=read_titles(table, groups, place),
        published=read_published(table.get("published", []), study, place / "published"),
    )
    place.raise_if_any()
    for caution in place.cautions:
        warnings.warn(caution, UserWarning, 4)
    return study


def _with_all_rows_handed_on(table: dict[str, Any]) -> dict[str, Any]:
    """Each table has its own number of rows, so sizes that name "all" become its own."""
    entries = table.get("distributions")
    if not (names_all_rows(table.get("n")) and isinstance(entries, Mapping)):
        return table
    lacking = [key for key, each in entries.items() if not hasattr(each, "keys") or "n" not in each]
    if not all(
        hasattr(entries[key], "keys") and is_labelled_table(entries[key]) for key in lacking
    ):
        return table  # reading the sizes will say what "all" needs
    own = {key: {**entries[key], "n": table["n"]} for key in lacking}
    return {key: table[key] for key in table if key != "n"} | {"distributions": {**entries, **own}}


def _distributions_of(
    method: MethodSpec, distributions: Mapping[str, DistributionSpec | None], place: Place
) -> dict[str, DistributionSpec]:
    """Those that it runs on, by their labels. It has none while a formula names what none has."""
    wanted = method.distributions or distributions
    for label in wanted:
        if label not in distributions:
            (place / "distributions").report(unknown("distribution", label, distributions))
    found = {label: each for label, each in distributions.items() if each and label in wanted}
    names = [
        *method.metrics,
        *method.schedules,
        "d",
        *method.axes,
        *(name for d in found.values() for name in (*d.axes, *d.schedules)),
    ]
    return found if found and check_variables(method.formulas, names, place / "metrics") else {}


def _read_section(
    table: dict[str, Any],
    key: str,
    read: Callable[[Any, Place, CodeFinder], Spec | None],
    place: Place,
    finder: CodeFinder,
) -> dict[str, Spec | None]:
    """A label whose table has a mistake stays, as None, so that it raises no second one."""
    entries = (place / key).table(table.get(key, {}))
    if not entries:
        place.report(f"at least one [{key}.LABEL] table is needed")
    specs: dict[str, Spec | None] = {}
    for given, entry in list(entries.items())[: limits.GROUPS + 1]:
        at, label = place / key / given, given
        with at.checking():
            label = checked_label(given)
            twin = label.casefold() in {other.casefold() for other in specs}
            require(not twin, "labels must differ by more than case, since they name folders")
        specs[label] = read(entry, at, finder)
    return specs
