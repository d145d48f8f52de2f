"""A cluster profile: where a study runs, kept apart from what it is."""

import math
import os
import re
import shutil
import sys
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from dask.utils import parse_bytes

from svmstudy.errors import unknown
from svmstudy.execution.duration import CLOCK, parse_duration
from svmstudy.paths import Location, local_namesake, user_path
from svmstudy.spec.load import read_toml
from svmstudy.spec.places import Place, as_list

CLUSTER_CLASSES = {
    "slurm": "SLURMCluster",
    "pbs": "PBSCluster",
    "sge": "SGECluster",
    "lsf": "LSFCluster",
    "oar": "OARCluster",
    "moab": "MoabCluster",
    "htcondor": "HTCondorCluster",
    "local": "LocalCluster",
}
LISTS = ("job_extra_directives", "job_directives_skip", "job_script_prologue", "worker_extra_args")
PATHS = ("python", "log_directory", "shared_temp_directory")


@dataclass(frozen=True)
class Profile:
    source: str
    scheduler: str
    jobs: int
    tls: bool
    options: dict[str, Any]
    warnings: list[str]
    file: Path

    @property
    def python(self) -> str:
        return os.path.expanduser(self.options.get("python") or sys.executable)

    def log_directory(self, store: Location) -> Path:
        given = self.options.get("log_directory")
        return user_path(given).resolve() if given else Path(f"{local_namesake(store)}.logs")


def shipped_profile() -> Path:
    return Path(str(files("svmstudy.cluster") / "slurm.toml"))


def load_profile(given: str) -> Profile:
    """From a path, or "slurm" for the shipped one."""
    path = user_path(given)
    path = shipped_profile() if given == "slurm" and not path.is_file() else path
    place = Place(given)
    table = place.table(read_toml(path), ["scheduler", "jobs", "tls", "options"])
    scheduler = (place.read(table, "scheduler", str) or "slurm").lower()
    if scheduler not in CLUSTER_CLASSES:
        (place / "scheduler").report(unknown("scheduler", scheduler, CLUSTER_CLASSES))
    jobs = place.count(table, "jobs", 1, 100_000, 1)
    tls = place.read(table, "tls", bool, True)
    options, warnings = _read_options(place / "options", table.get("options", {}), scheduler)
    place.raise_if_any()
    return Profile(given, scheduler, jobs, tls, options, warnings, path.resolve())


def _read_options(place: Place, given: Any, scheduler: str) -> tuple[dict[str, Any], list[str]]:
    """The options as dask-jobqueue takes them, and warnings about them."""
    options = place.table(given)
    warnings = []
    options["cores"] = place.count(options, "cores", 1, 4096)
    for key in options.keys() & LISTS:
        if scheduler == "htcondor" and key == "job_extra_directives":
            options[key] = (place / key).table(options[key] or {})
        else:
            options[key] = place.read({key: as_list(options[key])}, key, list[str], [])
    for key in options.keys() & PATHS:
        options[key] = place.read(options, key, str, "")
    _read_memory(place, options, scheduler)
    if "walltime" in options:
        walltime = str(options["walltime"]).strip()  # TOML has numbers and times of day too
        warnings.append(_walltime_warning(scheduler, walltime))
        with (place / "walltime").checking():
            options["walltime"] = _walltime_for(scheduler, walltime)
    # Only a warning, since nodes may have programs that this machine lacks.
    if "/" in (python := options.get("python", "")) and not shutil.which(user_path(python)):
        warnings.append(f'python: there is no program "{python}" here. Jobs need it on the nodes')
    return options, [warning for warning in warnings if warning]


def _read_memory(place: Place, options: dict[str, Any], scheduler: str) -> None:
    directives = options.get("job_extra_directives", [])
    if scheduler == "slurm" and any(re.search(r"--mem(=|\s|-per-)", line) for line in directives):
        # Slurm takes one way of asking for memory. dask-jobqueue needs a figure, though unused.
        options["job_directives_skip"] = [*options.get("job_directives_skip", []), "--mem="]
        options.setdefault("memory", "1GB")
    if (memory := place.read(options, "memory", str)) is not None:
        try:
            enough = parse_bytes(memory) >= 2**20
        except ValueError:
            enough = False
        if not enough:
            (place / "memory").report(f'write it with a unit, as in "8GB"; got "{memory}"')


def _walltime_for(scheduler: str, given: str) -> str:
    """Ours, such as 90m or 01:30:00, in the scheduler's form. Any other is taken to be in it."""
    if not re.fullmatch(rf"{CLOCK}|[\d.].*[a-zA-Z]", given):
        return given
    seconds = math.ceil(parse_duration(given, "it"))
    if scheduler == "lsf":
        hours, minutes = divmod(math.ceil(seconds / 60), 60)
        return f"{hours:02}:{minutes:02}"
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _walltime_warning(scheduler: str, given: str) -> str | None:
    if not (match := re.fullmatch(r"(\d+)(?::(\d+))?", given)):
        return None
    advice = 'To be sure, write it with units, as in "90m" or "1h30m"'
    if scheduler != "slurm":
        return f'batch systems differ on what the walltime "{given}" means. {advice}'
    minutes, seconds = (int(part or 0) for part in match.groups())
    reading = f"{minutes} min {seconds} s" if minutes or seconds else "no limit"
    return f'Slurm reads the walltime "{given}" as {reading}. {advice}'
