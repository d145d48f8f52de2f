"""A profile's walltime, which each batch system reads by rules of its own."""

import math
import re

from svmstudy.execution.duration import CLOCK, parse_duration


def walltime_for(scheduler: str, given: str) -> str:
    """Ours, such as 90m or 01:30:00, in the scheduler's form. Any other is taken to be in it."""
    if not re.fullmatch(rf"{CLOCK}|[\d.].*[a-zA-Z]", given):
        return given
    seconds = math.ceil(parse_duration(given, "it"))
    if scheduler == "lsf":
        hours, minutes = divmod(math.ceil(seconds / 60), 60)
        return f"{hours:02}:{minutes:02}"
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def walltime_warning(scheduler: str, given: str) -> str | None:
    if not (match := re.fullmatch(r"(\d+)(?::(\d+))?", given)):
        return None
    advice = 'To be sure, write it with units, as in "90m" or "1h30m"'
    if scheduler != "slurm":
        return f'batch systems differ on what the walltime "{given}" means. {advice}'
    minutes, seconds = (int(part or 0) for part in match.groups())
    reading = f"{minutes} min {seconds} s" if minutes or seconds else "no limit"
    return f'Slurm reads the walltime "{given}" as {reading}. {advice}'
