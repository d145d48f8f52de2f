"""How much memory this process may still take."""

import resource
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from ..errors import InputError

ROOT = Path("/")
# By the controller that /proc names, which is none in version 2 of cgroups: the mount point, the
# file of the limit, and the lines of memory.stat that count what the kernel cannot take back.
CGROUPS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "": ("sys/fs/cgroup", "memory.max", ("anon", "shmem")),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def available_memory() -> int:
    """Bytes that are free on the machine, within the limits of a batch job or a container."""
    free = [psutil.virtual_memory().available, *room_in_cgroups(ROOT)]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        free.append(address_space - psutil.Process().memory_info().vms)
    return max(min(free), 0)


def room_in_cgroups(root: Path) -> Iterator[int]:
    for folder, limit, held in _limited_cgroups(root):
        counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
        yield limit - sum(int(counts.get(name, 0)) for name in held)


@cache
def _limited_cgroups(root: Path) -> list[tuple[Path, int, tuple[str, ...]]]:
    """From our own cgroup up: Slurm limits the job, and runs its processes some levels below."""
    listing = root / "proc/self/cgroup"
    found = []
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controller, own = line.split(":", 2)
        if controller not in CGROUPS:
            continue
        mount, limit_file, held = CGROUPS[controller]
        group = Path(own.lstrip("/"))
        for folder in (root / mount / level for level in [group, *group.parents]):
            with suppress(OSError, ValueError):  # hidden by a container, or "max" for no limit
                limit = int((folder / limit_file).read_text())
                if limit < psutil.virtual_memory().total and (folder / "memory.stat").exists():
                    found.append((folder, limit, held))
    return found


def require_square_memory(n: int, copies: float) -> None:
    """Refuse `copies` matrices of n by n before they are allocated, if they do not fit."""
    needed = 8 * copies * n * n
    if needed > 2**28 and needed > (free := available_memory()):
        raise InputError(
            f"n = {n:,} needs {needed / 1e9:,.1f} GB for dense kernel matrices, and "
            f"{free / 1e9:,.1f} GB is free: n up to {int((free / 8 / copies) ** 0.5):,} would fit. "
            "Splines and Gaussian kernels in one dimension, and linear kernels, need no such "
            "matrix. Nor does the hinge on two classes or on pairs, with a kernel that is built in"
        )
