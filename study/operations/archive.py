"""`svmstudy.archive`: a study as one zip, with what it takes to repeat it."""

import json
import os
import re
import shlex
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2
import tomli_w

from ..errors import InputError, require
from ..execution.plan import Shard, missing_chunks
from ..paths import Location
from ..spec.data.packed import LEFT_OUT, is_copy
from ..spec.data.scenario import DATA_KEYS
from ..spec.load import ScenarioLike, read_toml
from ..spec.model import Scenario
from ..spec.own_code import CodeFinder
from ..spec.own_code.modules import Needs, needs_of
from ..spec.places import checked_label, normal_label
from ..store.catalogue import Catalogue
from ..store.chunks import FAILURE
from ..store.corrections import versions
from ..store.group import StoredGroup
from ..store.prepare import planned_store
from ..store.storage import StoreLike, folder_and_name
from ..store.tables import digests_in, is_left_out, table_key
from ..store.zipped import is_zip, zipped
from .merge import Merger
from .respell import Keys, references, respelled, write_up
from .stored import load_beside, stored_group

# In the message of an error: the folders of a path, and the password of a URL.
PRIVATE = re.compile(r"(?<![\w.:/)\]])(?:/[^/\s'\"]+)+/|(?<=://)[^/\s]*@")

Item = StoredGroup | Keys  # what a scenario may have to do without: a group, or a key of `write_up`


@dataclass(frozen=True, repr=False)
class Archive:
    """What `svmstudy.archive` returns."""

    path: Location
    files: list[str]
    tables: list[str]
    tables_left_out: list[str]

    def __repr__(self) -> str:
        lines = [f"{self.path} holds {', '.join(self.files)}."]
        lines += [f"It holds the data of {table}." for table in self.tables]
        lines += [f"It leaves out the data of {table}." for table in self.tables_left_out]
        return "\n".join(lines)


def archive(
    store: StoreLike,
    *,
    out: str | os.PathLike[str] | None = None,
    scenario: ScenarioLike | Sequence[ScenarioLike] | None = None,
    without_data: bool = False,
) -> Archive:
    """Write one zip with a store, a scenario for it, your modules and the libraries' versions.

    Parameters
    ----------
    store : str or path
    out : str or path, optional
        The zip, which must not exist; by default NAME.zip in the current folder.
    scenario : shipped name, path, dict, Scenario or a list of them, optional
        Needed for estimators and code of your own, whose modules lie beside it. It also gives the
        rules of `until` and `widen`, and the keys that read a table that is left out.
    without_data : bool
        Leave out the tables of data. The names of their columns and classes stay in.

    Returns
    -------
    Archive
        `path` is the zip, and `files` are what it holds. `tables` and `tables_left_out` describe
        the data.

    Examples
    --------
    >>> svmstudy.archive("results/lin2002.zarr", out="supplement.zip").files
    ['README.txt', 'lin2002.toml', 'requirements.txt', 'results/lin2002.zarr']
    """
    merger = Merger([store], None)
    (catalogue,) = merger.catalogues
    name = checked_label(catalogue.attributes.get("name") or "study")
    folder, file = folder_and_name(out or f"{name}.zip")
    target = folder.locate(file)
    require(is_zip(file), f"{target}: the name of an archive ends in .zip")
    require(file not in {*folder.list("")}, f"{target} exists. Delete it, or give another --out")
    inside = f"{catalogue.storage.locate()}/"
    require(not str(target).startswith(inside), f"{target} would lie inside the store")

    if without_data:
        _require_no_rows(catalogue)
    given: Any = scenario if isinstance(scenario, list | tuple) else [scenario]
    studies = [load_beside(catalogue, each) for each in given if each is not None]
    needs = _needs(catalogue, studies)
    place = f"results/{name}.zarr"
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        rehearsal = Rehearsal(catalogue, Path(scratch), needs, place, studies)
        keys, gaps = rehearsal.best()
    for gap in gaps:
        warnings.warn(gap, stacklevel=2)

    left_out = {
        digest: table_key(catalogue.storage, digest)
        for digest in merger.digests
        if without_data or is_left_out(catalogue.storage, digest)
    }
    tables, lacking = (_tables(catalogue, d) for d in (merger.digests - {*left_out}, {*left_out}))
    texts = {f"{name}.toml": tomli_w.dumps(_with_files(keys, studies) if lacking else keys)}
    texts = texts if keys else {}
    texts["requirements.txt"] = _requirements(catalogue, needs)
    facts = {"name": name, "store": place, "modules": [*needs.files], "gaps": gaps}
    facts["sample"] = rehearsal.sample
    readme = _readme(catalogue, keys, tables=tables, lacking=lacking, **facts)
    beside = {key: text.encode() for key, text in ({"README.txt": readme} | texts).items()}
    beside |= needs.files

    def entries() -> Iterator[tuple[str, bytes]]:
        yield from beside.items()
        yield from ((f"{place}/{key}", LEFT_OUT) for key in sorted(left_out.values()))
        for key, data in merger.files(tables=merger.digests - {*left_out}):
            yield f"{place}/{key}", _without_paths(data) if key.endswith(FAILURE) else data

    top = file[: -len(".zip")].lstrip(".") or name
    folder.put(file, zipped((f"{top}/{key}", data) for key, data in entries()))
    return Archive(target, [*beside, place], tables, lacking)


def _require_no_rows(catalogue: Catalogue) -> None:
    """The points of a curve on a table are rows of it."""
    paths = [
        group.path
        for group in catalogue
        if digests_in([group])
        for node in (node for array in group.arrays for node in catalogue.nodes_of(array.path))
        if node.count("/") == 2 and node.endswith(("/curve_x", "/curve_x1"))
    ]
    require(
        not paths,
        f"the points of `curve` in {', '.join(dict.fromkeys(paths))} are rows of a table, which "
        "the zip would give away. Take those groups out with `svmstudy drop`, or run them again "
        "without that metric, by --replace",
    )


def _needs(catalogue: Catalogue, studies: Sequence[Scenario]) -> Needs:
    """Code that a store names is only touched once a scenario of the user's has named it too."""
    modules: dict[Path, list[str]] = {}
    for group in (group for group in catalogue if group.names_code):
        file = _study_of(catalogue, group, studies).file
        names = (reference.partition(":")[0] for reference in references(group.spec))
        modules.setdefault(file.parent if file else Path.cwd(), []).extend(names)
    whole = Needs({}, {})
    for folder, listed in modules.items():
        needs = needs_of(listed, folder)
        for name, source in needs.files.items():
            require(
                whole.files.setdefault(name, source) == source,
                f"the scenarios have different files {name}, and an archive can hold one. Put all "
                "the code in one file, and give a scenario beside it that lists all its methods",
            )
        whole.libraries.update(needs.libraries)
    return whole


def _study_of(catalogue: Catalogue, group: StoredGroup, studies: Sequence[Scenario]) -> Scenario:
    refusal = InputError(
        f"{group.path} has an estimator or code of your own, which a store does not keep. Give a "
        "scenario that lists it (--scenario), with your modules beside it"
    )
    for study in (each for each in studies if group.path in (g.path for g in each.groups)):
        try:
            stored_group(catalogue, group.path, study)
            return study
        except InputError as error:
            refusal = error
    raise refusal


class VouchedCode(CodeFinder):
    """Finds only what the user's scenarios have named. The rest of a store may be a stranger's."""

    def __init__(self, folder: Path, groups: Iterable[StoredGroup]) -> None:
        super().__init__(folder)
        specs = json.dumps([group.spec for group in groups if group.names_code], ensure_ascii=False)
        self.vouched = {*re.findall(r"[\w.]+:[\w.]+", specs)}

    def find(self, reference: str) -> tuple[str, Any]:
        require(reference in self.vouched, f'no scenario that you gave names "{reference}"')
        return super().find(reference)


@dataclass
class Rehearsal:
    """Reads scenarios in a folder that has only the archive's modules, as a recipient will."""

    catalogue: Catalogue
    folder: Path
    needs: Needs
    place: str
    studies: Sequence[Scenario]
    remarks: list[str] = field(default_factory=list)
    sample: str = ""  # the arguments of `replay` for one

    def best(self) -> tuple[Keys, list[str]]:
        """The scenario with all that can be written in a file, and a sentence on what cannot."""
        for name, source in self.needs.files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(source)
        groups, gaps = [*self.catalogue], []
        if not self.rounds and any(array.wanted for group in groups for array in group.arrays):
            gaps.append(
                "The scenario lacks `until` and `widen`, so a new run would have fewer replicates "
                "or grid values than the store. `svmstudy archive --scenario` takes them over."
            )
        kept, faults = _sifted([*groups, *write_up(self.catalogue)], self._fault)
        for item, fault in faults:
            if isinstance(item, StoredGroup):
                gaps.append(f"The scenario leaves out {item.path}, since {fault}.")
        return self._keys(kept), gaps + self.remarks

    @property
    def rounds(self) -> Scenario | None:
        return next((study for study in self.studies if study.has_rounds), None)

    def _keys(self, items: Sequence[Item]) -> Keys:
        if not (groups := [item for item in items if isinstance(item, StoredGroup)]):
            return {}
        keys = respelled(self.catalogue, groups, self.place, self.rounds)
        for key, value in (
            pair for item in items if isinstance(item, dict) for pair in item.items()
        ):
            keys[key] = keys.get(key, {}) | value if key == "titles" else value
        return keys

    def _fault(self, items: Sequence[Item]) -> str:
        """Empty if the scenario describes the store."""
        specs = (item.spec for item in items if isinstance(item, StoredGroup))
        for name in (name for spec in specs for name in references(spec)):
            if name.startswith("__main__:") or "<" in name:
                return f"{name} cannot be imported. Define it at the top of a module"
        if not (keys := self._keys(items)):
            return ""
        try:
            (file := self.folder / "scenario.toml").write_text(tomli_w.dumps(keys), "utf-8")
            study = load_beside(
                self.catalogue, file, None, VouchedCode(self.folder, self.catalogue)
            )
            planned = planned_store(self.catalogue.storage, study)
        except (InputError, TypeError) as error:
            lines = [line.strip() for line in PRIVATE.sub("", str(error)).splitlines()]
            return f"a file cannot describe it ({lines[len(lines) > 2]})"
        self.remarks = []
        if any(flags.any() for flags in missing_chunks(*planned, Shard())):
            self.remarks.append("Some fits have not run. `svmstudy run` computes them.")
        if narrower := ", ".join(_narrower(study, self.catalogue)):
            self.remarks.append(
                f"The store has more sizes, replicates or grid values of {narrower} than the "
                "scenario, which lists what all groups have. A new run would give other tables."
            )
        first = planned.scenario.groups[0]
        words = [first.path, "--n", str(min(planned.scenario.sizes(first)))]
        words += (f"--at={name}={grid[0]}" for name, grid in first.distribution.axes.items())
        self.sample = shlex.join(words)
        return ""


def _sifted(
    items: Sequence[Item], fault_of: Callable[[Sequence[Item]], str], kept: Sequence[Item] = ()
) -> tuple[Sequence[Item], list[tuple[Item, str]]]:
    """Those that go together, and each other with its fault. By halves, since a try is slow."""
    if not (fault := fault_of([*kept, *items])):
        return [*kept, *items], []
    if len(items) == 1:
        return kept, [(items[0], fault)]
    kept, early = _sifted(items[: len(items) // 2], fault_of, kept)
    kept, late = _sifted(items[len(items) // 2 :], fault_of, kept)
    return kept, early + late


def _narrower(study: Scenario, catalogue: Catalogue) -> Iterator[str]:
    """Where one method has run further than another, a scenario can only ask for the lesser."""
    for group in study.groups:
        first, lengths = (stored := catalogue[group.path]).arrays[0], stored.lengths
        fewer = study.replicates < first.replicates and not first.wanted
        thinner = any(len(group.axes.get(name, [0])) < lengths[name] for name in lengths)
        widened = stored.rules.get("widen")
        if fewer or {*first.sizes} - {*study.sizes(group)} or (thinner and not widened):
            yield group.path


def _with_files(keys: Keys, studies: Sequence[Scenario]) -> Keys:
    """With the user's own keys for reading each table, since a recipient must bring the file."""

    def renamed(ours: Any, theirs: Any) -> Any:
        if not (isinstance(ours, Mapping) and isinstance(theirs, Mapping)):
            return ours
        found = {key: renamed(inner, theirs.get(key)) for key, inner in ours.items()}
        if is_copy(ours.get("data")) and "data" in theirs:
            found |= {key: theirs[key] for key in DATA_KEYS if key in theirs}
            found["data"] = re.split(r"[/\\]", found["data"])[-1]
        # Beside a file, a formula may call the columns by their names.
        return found | ({"p": theirs["p"]} if "p" in found and "p" in theirs else {})

    given = {
        normal_label(label): table
        for file in (study.file for study in studies[::-1] if study.file)
        for label, table in read_toml(file)["distributions"].items()
    }
    return keys and keys | {"distributions": renamed(keys["distributions"], given)}


def _tables(catalogue: Catalogue, digests: set[str]) -> list[str]:
    described = {
        group.path.partition("/")[0]: group.attributes.get("table", "a table")
        for group in catalogue
        if digests & digests_in([group])
    }
    return [f"{label} ({table})" for label, table in described.items()]


def _without_paths(messages: bytes) -> bytes:
    failures = json.loads(messages)
    return json.dumps([f | {"message": PRIVATE.sub("", f["message"])} for f in failures]).encode()


def _histories(catalogue: Catalogue) -> list[dict[str, str]]:
    each = (entry for group in catalogue for entry in json.loads(group.attributes["versions"]))
    return [*{json.dumps(entry): entry for entry in each}.values()] or [versions()]


def _requirements(catalogue: Catalogue, needs: Needs) -> str:
    """Those of the last run, and of the libraries that the user's code imports here. svmstudy is
    not among them, since it is installed from its repository."""
    pins = needs.libraries | _histories(catalogue)[-1]
    names = sorted(pins.keys() - {"python", "svmstudy"})
    return "".join(f"{name}=={pins[name]}\n" for name in names)


def _readme(catalogue: Catalogue, keys: Keys, **facts: Any) -> str:
    environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["quoted"] = shlex.quote
    template = (files(__package__) / "archive.txt.jinja").read_text("utf-8")
    return environment.from_string(template).render(
        description=catalogue.attributes.get("description", ""),
        histories=_histories(catalogue),
        release=versions()["svmstudy"],
        has_scenario=bool(keys),
        **facts,
    )
