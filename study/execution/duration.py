"""Lengths of time as users write them."""

import re

from ..errors import require

UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
CLOCK = r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)"


def parse_duration(text: str, place: str = "--max-time") -> float:
    """Seconds. "1:30" is refused: it is minutes to Slurm, and hours to most people."""
    if match := re.fullmatch(CLOCK, text.strip()):
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    parts = r"\s*(\d+(?:\.\d+)?)\s*(s|min|m|h|d|$)"
    require(
        re.fullmatch(f"(?:{parts})+", text.lower()),
        f'{place} takes 45s, 90m, 1h30m or 01:30:00; got "{text}"',
    )
    return sum(float(number) * UNITS[unit] for number, unit in re.findall(parts, text.lower()))
