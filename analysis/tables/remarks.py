"""What a reader is told with a table: its caption, the notes below it, and the warnings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..estimates.meanings import are_paired, label_titles, scoring_note, title_of
from ..estimates.means import SHARED_NOTE, TROUBLE
from ..estimates.tuning import BEST
from .entries import TEST_LEVEL, Entry, Factor, count, heading
from .views import LABELS, WIDEN, GroupView, one_for_each_group

LEFT_OUT, INEXACT, ONE_CLASS = "†", "‡", "§"
SAID_OF_GROUPS = ("Tuning", "For ", "Fits")  # how those of `notes_on_groups` start
SOUND_FITS = {
    "certified": "certified",
    "no_certificate": "of a kind that has no certificate",
    "one_class": "on a sample of one class",
}


def warnings_on(views: Iterable[GroupView], metrics: Sequence[str]) -> list[str]:
    shown = {view: [*filter(view.has, metrics)] for view in views}
    warnings = [text for view in shown for text in (*view.troubles(shown[view]), *view.warnings)]
    warnings += [gap for view in shown for name in shown[view] for gap in view.gaps_in(name)]
    return with_advice_once(warnings)


def with_advice_once(warnings: Sequence[str]) -> list[str]:
    """Without repeats. Only the first about a grid's edge says what to do."""
    first = next((text for text in warnings if text.endswith(WIDEN)), "")
    plain = dict.fromkeys(text.removesuffix(WIDEN) for text in warnings)
    return [first if text + WIDEN == first else text for text in plain]


def scoring_notes(views: Iterable[GroupView], titled: bool = False) -> list[str]:
    scored: dict[str, dict[str, None]] = {}
    for view in views:
        if note := scoring_note(view.whole):
            labels = label_titles(view.whole, view.path) if titled else view.labels
            scored.setdefault(note, {})[labels["distribution"]] = None
    return [f"For {', '.join(distributions)}, {note}." for note, distributions in scored.items()]


def lacking(views: list[GroupView], metrics: list[str]) -> list[str]:
    absent = {name: [view.path for view in views if not view.has(name)] for name in metrics}
    return [
        f"No {name} is stored for {', '.join(paths)}." for name, paths in absent.items() if paths
    ]


def notes_on_groups(views: list[GroupView]) -> list[str]:
    """For a long table, which names groups by their labels."""
    rules: dict[str, list[str]] = {}
    for view in views:
        rules.setdefault(view.tuned.attrs["tuning"], []).append(view.path)
    notes = [
        f"Tuning of {', '.join(paths)}: {rule}." if len(rules) > 1 else f"Tuning: {rule}."
        for rule, paths in rules.items()
    ]
    notes += scoring_notes(views)
    healths = [view.health for view in one_for_each_group(views)]
    fits = {name: sum(int(each[name].sum()) for each in healths) for name in SOUND_FITS}
    if not any(view.health[name].any() for view in views for name in TROUBLE):
        counts = (f"{fits[name]:,} {words}" for name, words in SOUND_FITS.items() if fits[name])
        notes.append(f"Fits: {', '.join(counts)}.")
    elif fits["one_class"]:
        notes.append(f"Fits {SOUND_FITS['one_class']} are included: {fits['one_class']:,}.")
    return notes


def marks_of(entry: Entry) -> str:
    marks = {
        LEFT_OUT: entry.replicates < entry.ran,
        INEXACT: entry.inexact,
        ONE_CLASS: entry.one_class,
    }
    return "".join(mark for mark, applies in marks.items() if applies)


def notes_on_entries(entries: Sequence[Entry]) -> list[str]:
    """For a wide table, which names groups by their titles and marks single cells."""
    notes = [*_tuning_notes(entries), *scoring_notes(views_in(entries), titled=True)]
    notes += [SHARED_NOTE] * any(entry.shared for entry in entries)
    if short := [entry for entry in entries if LEFT_OUT in marks_of(entry)]:
        worst = min(short, key=lambda entry: entry.replicates / entry.ran)
        notes.append(
            f"{LEFT_OUT} Replicates whose fit failed, has no solution or gives no score are left "
            f"out: at worst {worst.ran - worst.replicates:,} of {worst.ran:,}."
        )
    if inexact := max(entry.inexact for entry in entries):
        notes.append(f"{INEXACT} Includes fits that are not certified: at most {inexact:,}.")
    if (worst := max(entries, key=lambda entry: entry.one_class / max(entry.ran, 1))).one_class:
        notes.append(
            f"{ONE_CLASS} Includes samples of one class, which is then always predicted: at worst "
            f"{worst.one_class:,} of {worst.ran:,}."
        )
    return notes


def views_in(entries: Sequence[Entry]) -> dict[GroupView, Entry]:
    return {entry.view: entry for entry in entries}


def tuning_words(view: GroupView) -> str:
    words, metric = view.tuned.attrs["tuning"], view.tuned.attrs.get("tuned_by")
    if metric is None:
        return "none"
    return f"{words} ".replace(f" {metric} ", f" {title_of(view.whole, metric)} ", 1).rstrip()


def _tuning_notes(entries: Sequence[Entry]) -> Iterator[str]:
    rules = {entry: tuning_words(view) for view, entry in views_in(entries).items()}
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


def constants(entries: Sequence[Entry], factors: Mapping[str, Factor], shown: list[str]) -> str:
    """What all entries share, as a sentence."""
    names = (name for name in factors if name not in shown and count(entries, [name]) == 1)
    shared = (heading(entries[0], name, factors[name]) for name in names)
    return "; ".join(filter(None, shared))


def replicates_note(entries: Sequence[Entry]) -> str:
    counts = {entry.ran for entry in entries if entry.ran} or {0}
    span = f"{min(counts):,}" + (f" to {max(counts):,}" if len(counts) > 1 else "")
    return f"over {span} {'replicate' if counts == {1} else 'replicates'}"


def bold_note(
    won: Sequence[Sequence[Entry]],
    better: Mapping[str, str | None],
    down: list[str],
    across: list[str],
) -> str:
    """`won` has the contests in which anything is bold."""
    kinds = dict.fromkeys(
        f"{BEST[str(better[first.metric])]} {first.titles['metric']}" for first, *_ in won
    )
    entries = [entry for contest in won for entry in contest]
    scope, test = "among the methods that share their samples", "a paired t-test"
    if not all(are_paired(first.view.whole, e.view.whole) for first, *rest in won for e in rest):
        scope, test = "in each setting", "a t-test (Welch's between different seeds, else paired)"
    for axis, words in ((across, "in each column"), (down, "in each row")):
        lines = count(entries, [*axis, "metric"])
        if lines == len(won) and all(count(contest, axis) == 1 for contest in won):
            scope = words
    return (
        f"the {' and the '.join(kinds)} {scope}, and any that {test} at the "
        f"{TEST_LEVEL:.0%} level cannot tell from it, with no adjustment for the number of tests."
    )
