"""The table of paired comparisons."""

from svmstudy.errors import InputError, require, unknown

from ..estimates.comparison import compare
from ..estimates.meanings import main_score
from ..estimates.tuning import Overrides
from .formats import Table, as_frame
from .remarks import chosen_metrics, lacking, with_remarks
from .views import GroupView, Study, views_of


def comparison_table(
    tree: Study,
    metric: str | None = None,
    *,
    method: str | None = None,
    baseline: str | None = None,
    select: str | None = None,
    over: str | None = None,
    better: str | None = None,
) -> Table:
    """A table of paired differences and ratios between the methods on each distribution.

    Parameters
    ----------
    tree : DataTree or path
    metric : str, optional
        By default excess risk, or risk where p is unknown.
    method, baseline : str, optional
        Labels, or METHOD/RULE for one of a method's `rules`. By default each method is compared
        with the distribution's first.
    select, over, better : str, optional
        Overrule each group's tuning rule. They are `metric`, `over` and `better` of `select`.

    Returns
    -------
    Table

    Examples
    --------
    >>> print(analysis.comparison_table("results/lin2002.zarr", baseline="spline"))
    """
    views = views_of(tree, Overrides(select, over, better))
    by_home = {view.labels["distribution"]: metric or main_score(view.whole) for view in views}
    by_home = dict(zip(by_home, chosen_metrics(views, [*by_home.values()]), strict=True))
    known = dict.fromkeys(label for view in views for label in view.names)
    for label in filter(None, [method, baseline]):
        require(label in known, unknown("method", label, known))
    frames = []
    refusals = []
    used: dict[str, GroupView] = {}
    gaps = []
    for home, metric in by_home.items():
        at_home = [view for view in views if view.labels["distribution"] == home]
        gaps += lacking(at_home, [metric])
        here = [view for view in at_home if view.has(metric)]
        ours = [view for view in here if method is None or view.is_called(method)]
        others = [view for view in here if method is None or view not in ours]
        others = here if baseline or not others else others
        for base in [view for view in others if baseline is None or view.is_called(baseline)][:1]:
            for view in (view for view in ours if view is not base):
                try:
                    found = compare(view.tuned, base.tuned, metric)
                except InputError as error:
                    refusals.append(f"{view.path} is not compared with {base.path}: {error}.")
                    continue
                frames.append(
                    as_frame(found, **view.labels, baseline=base.labels["method"], metric=metric)
                )
                used |= {view.path: view, base.path: base}
    wanted = " or ".join(dict.fromkeys(by_home.values()))
    require(frames, "\n".join(refusals) or f"no two such methods have {wanted} on one distribution")
    note = "estimate is the paired mean of method less baseline; ratio is that of their means."
    result = with_remarks(frames, "n", list(used.values()), note, *gaps)
    result.warnings.extend(refusals)
    return result
