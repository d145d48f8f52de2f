"""The caption of a paper's table, and what a reader must be told below it."""

from collections.abc import Iterator, Mapping, Sequence

from ..estimates.meanings import scoring_note, title_of
from .arrangement import Arrangement, count
from .best import LEVEL
from .entries import LABELS, Entry, Factor
from .views import GroupView

LEFT_OUT, INEXACT = "†", "‡"


def marks_of(entry: Entry) -> str:
    return LEFT_OUT * (entry.replicates < entry.ran) + INEXACT * (entry.inexact > 0)


def with_scale(title: str, scale: float) -> str:
    return title if scale == 1 else f"{title} × {scale:g}"


def heading(entry: Entry, name: str, factor: Factor) -> str:
    """Labels and metrics speak for themselves, and a number needs its dimension."""
    text = entry.label(name).text
    return text if name in (*LABELS, "metric") or not text else f"{factor.title} = {text}"


def constants(entries: Sequence[Entry], factors: Mapping[str, Factor], shown: list[str]) -> str:
    """What all entries share, as a sentence."""
    shared = (heading(entries[0], name, factors[name]) for name in factors if name not in shown)
    return "; ".join(filter(None, shared))


def replicates_note(entries: Sequence[Entry]) -> str:
    counts = {entry.ran for entry in entries if entry.ran} or {0}
    span = f"{min(counts):,}" + (f" to {max(counts):,}" if len(counts) > 1 else "")
    return f"over {span} {'replicate' if counts == {1} else 'replicates'}"


def bold_note(
    won: Sequence[Sequence[Entry]], better: Mapping[str, str | None], arrangement: Arrangement
) -> str:
    """`won` has the contests in which anything is bold."""
    ends = {"lower": "least", "higher": "greatest"}
    kinds = dict.fromkeys(
        f"{ends[str(better[first.metric])]} {first.titles['metric']}" for first, *_ in won
    )
    entries = [entry for contest in won for entry in contest]
    scope = "among the methods that share their samples"
    for axis, words in ((arrangement.columns, "in each column"), (arrangement.rows, "in each row")):
        lines = count(entries, [*axis, "metric"])
        if lines == len(won) and all(count(contest, axis) == 1 for contest in won):
            scope = words
    return (
        f"the {' and the '.join(kinds)} {scope}, and any that a paired t-test at the "
        f"{LEVEL:.0%} level cannot tell from it, with no adjustment for the number of tests."
    )


def _views(entries: Sequence[Entry]) -> dict[GroupView, Entry]:
    return {entry.view: entry for entry in entries}


def tuning_words(view: GroupView) -> str:
    words, metric = view.tuned.attrs["tuning"], view.tuned.attrs.get("tuned_by")
    if metric is None:
        return "none"
    return f"{words} ".replace(f" {metric} ", f" {title_of(view.whole, metric)} ", 1).rstrip()


def _tuning_notes(entries: Sequence[Entry]) -> Iterator[str]:
    rules = {entry: tuning_words(view) for view, entry in _views(entries).items()}
    if len({*rules.values()}) == 1:
        yield from (f"Tuning: {words}." for words in {*rules.values()} - {"none"})
        return
    # The fewest labels that tell which rule an entry had.
    for names in (["method"], ["rule"], ["method", "rule"], [*LABELS]):
        pairs = {(entry.at(names), words) for entry, words in rules.items()}
        if len(pairs) == count([*rules], names) and all(any(key) for key, _ in pairs):
            break
    users: dict[str, dict[str, None]] = {}
    for entry, words in rules.items():
        name = ", ".join(entry.titles[each] for each in names if each in entry.titles)
        users.setdefault(words, {})[name] = None
    yield from (f"Tuning of {'; '.join(them)}: {words}." for words, them in users.items())


def notes_on(entries: Sequence[Entry]) -> list[str]:
    """Of tuning, of scoring, and of the cells that have a mark."""
    notes = [*_tuning_notes(entries)]
    homes: dict[str, dict[str, None]] = {}
    for view, entry in _views(entries).items():
        if note := scoring_note(view.whole):
            homes.setdefault(note, {})[entry.titles["distribution"]] = None
    notes += [f"For {', '.join(titles)}, {note}." for note, titles in homes.items()]
    if short := [entry for entry in entries if LEFT_OUT in marks_of(entry)]:
        worst = min(short, key=lambda entry: entry.replicates / entry.ran)
        notes.append(
            f"{LEFT_OUT} Replicates whose fit failed, has no solution or gives no score are left "
            f"out: at worst {worst.ran - worst.replicates:,} of {worst.ran:,}."
        )
    if inexact := max(entry.inexact for entry in entries):
        notes.append(f"{INEXACT} Includes fits that are not certified: at most {inexact:,}.")
    return notes


def warnings_on(entries: Sequence[Entry]) -> list[str]:
    warnings = [warning for view in _views(entries) for warning in view.warnings]
    doubtful = (e for e in entries if e.replicates < e.ran or (e.ran and e.se != e.se))
    for view, metric in dict.fromkeys((entry.view, entry.metric) for entry in doubtful):
        warnings += view.gaps_in(metric)
    return [*dict.fromkeys(warnings)]
