"""The report's figures of single samples, which are fitted again. They follow Lin (2002)."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from svmstudy import InputError, Status

from ..estimates.choices import tuned_parameters
from ..estimates.coordinates import dimension_of, follows_n
from ..estimates.datasets import describe_cell, field_of, kept_dimensions
from ..estimates.meanings import is_penalty_strength, is_standard_binary, parameter_of, stored
from ..figures.fits import MOST_POINTS, decision_regions
from ..figures.panels import small_multiples
from ..figures.scores import heat_map, sweep
from ..figures.style import (
    DASHES,
    GREY,
    canvas,
    class_label,
    legend,
    literal,
    power,
    spread,
    style,
    symbol,
)
from ..tables.entries import SOURCE_PARTS
from ..tables.views import GroupView, set_apart
from .group_figures import (
    MOST_SIZES,
    Illustration,
    at_cell,
    first_cell,
    numeric_pair,
    penalty_of,
)

MOST_PANELS = 25
AVERAGED_SAMPLES = 16
LARGEST_AVERAGED_N = 2048


def _is_drawable(cell: xr.Dataset) -> Any:
    """Where d follows n, one figure holds only sizes with the same d."""
    if (d := dimension_of(cell)) is None:
        return np.min(cell.attrs["dimension"]) <= 2
    return d == d.where(d <= 2, 0).max()


class SampleFigures:
    """`replay` takes a group's path, n, a replicate and the swept distribution parameters."""

    def __init__(self, view: GroupView, replay: Callable[..., xr.Dataset]) -> None:
        self.view = view
        self._replay = replay
        self.cell = first_cell(view)
        self.tuned = view.tuned.sel(self.cell)
        self.swept = {
            name: value
            for name, value in self.cell.items()
            if parameter_of(view.whole, name).part in SOURCE_PARTS
        }
        # A sample with a failed path would only raise again.
        status = view.whole["status"].isel(replicate=slice(200)).sel(self.swept)
        drawable = _is_drawable(view.whole.sel(self.swept))
        scored = ((status <= Status.ONE_CLASS.value) & drawable).all(kept_dimensions(status))
        if metric := self.tuned.attrs.get("tuned_by"):  # without it, no fit was chosen
            scored &= field_of(self.tuned, metric).isel(replicate=slice(200)).notnull().variable
        scored = scored.compute()
        self.usable = {
            int(n): np.flatnonzero(row).tolist()
            for n, row in zip(scored["n"].values, scored.values, strict=True)
            if row.any()
        }
        self._samples: dict[tuple[int, int], xr.Dataset] = {}

    def sample(self, n: int, position: int = 0) -> xr.Dataset:
        key = n, self.usable[n][position]
        if key not in self._samples:
            try:
                one = set_apart(self._replay(self.view.group, n, key[1], self.swept))
            except InputError:
                raise
            except Exception as error:  # such as less memory here than the workers had
                raise InputError(f"fitting one again raised {error!r}") from error
            self._samples[key] = one.sel(
                {name: self.cell[name] for name in self.cell if name not in self.swept}
            )
        return self._samples[key]

    def choice(self, one: xr.Dataset) -> dict[str, Any]:
        here = self.tuned.sel(n=int(one["n"]), replicate=int(one["replicate"]))
        return {name: here[name].compute().item() for name in tuned_parameters(self.tuned)}

    @cached_property
    def largest(self) -> xr.Dataset:
        return self.sample(max(self.usable))

    @property
    def about(self) -> str:
        return f"replicate {int(self.largest['replicate'])} at n = {int(self.largest['n'])}"

    @property
    def _tuned(self) -> str:
        return "tuned " * bool(tuned_parameters(self.tuned))

    @property
    def _whose_truth(self) -> str:
        said = " That is for the test population."
        return said if self.view.whole.attrs.get("shifted") else ""

    def probability(self) -> Iterator[Illustration]:
        if self.usable and "at" in self.largest.dims and "p" in self.largest:
            figure, (ax,) = canvas(size=(5.6, 3.0))
            p = self.largest["p"]
            for j, column in enumerate(np.atleast_2d(p.values.T)):
                look = {"color": style(j)["color"], "linestyle": DASHES[j % 4]}
                ax.plot(
                    p["at"],
                    column,
                    label=class_label(f"class {j}", p.shape[1]) if p.ndim > 1 else None,
                    **look,
                )
            ax.axhline(0.5, color=GREY, linewidth=0.6)
            ax.set(xlabel="x", ylabel="p(x)", ylim=(-0.02, 1.02))
            legend(ax)
            cell = ({"n": max(self.usable)} if follows_n(self.tuned) else {}) | self.swept
            whose = " in the test population" * bool(self._whose_truth)
            yield Illustration(
                "p", f"The class probability p(x){whose}.{at_cell(self.view, cell)}", figure
            )

    def figures(self) -> Iterator[Illustration]:
        if not self.usable or "curve" not in self.largest:
            return
        if "at2" in self.largest.dims:
            figure, (ax,) = canvas(size=(5.6, 4.4))
            decision_regions(self.largest.sel(self.choice(self.largest)), ax=ax)
            caption = f"The {self._tuned}rule for {self.about}."
            if "bayes" in self.largest:
                caption += " The black line is the Bayes boundary." + self._whose_truth
            if self.largest.sizes["point"] > MOST_POINTS:
                caption += f" The first {MOST_POINTS} points are drawn."
            yield Illustration("regions", caption + at_cell(self.view, self.cell), figure)
            return
        yield self._tuned_fits()
        yield from self._mean_fit()
        if (penalty := penalty_of(self.view)) and {"gckl", "risk"} <= {*self.largest}:
            yield self._gckl_and_error(penalty)
            yield self._panel(penalty)
            if pair := numeric_pair(self.view):
                yield self._surface(*pair)
                yield self._panel(pair[1])

    def _draw_each(
        self, fits: list[xr.Dataset], titles: list[str], across: int, size: tuple[float, float]
    ) -> Any:
        aim = abs(fits[0].get("target", fits[0].get("bayes", xr.DataArray([1.0]))))
        reach = min(2.5 * max(float(aim.where(np.isfinite(aim), 1).quantile(0.9)), 1), 12)
        return small_multiples(fits, titles, across, size, reach)

    def _tuned_fits(self) -> Illustration:
        sizes = [sorted(self.usable)[i] for i in spread(len(self.usable), MOST_SIZES)]
        choices = [self.choice(self.sample(n)) for n in sizes]
        fits = [self.sample(n).sel(choice) for n, choice in zip(sizes, choices, strict=True)]
        titles = [
            ", ".join([f"n = {n}", *self._named(c)]) for n, c in zip(sizes, choices, strict=True)
        ]
        across = len(sizes) if len(sizes) in (4, 5) else 3
        figure = self._draw_each(fits, titles, across, (2.4 if across == 5 else 3.0, 2.7))
        caption = f"The {self._tuned}fit to one sample at each n.{self._key}"
        return Illustration("tuned-fits", caption, figure)

    @property
    def _key(self) -> str:
        if "p" not in self.largest:
            return at_cell(self.view, self.cell)
        shading = (
            " No class reaches 1/2 in the shaded intervals."
            if "label" in self.largest["p"].dims
            else ""
        )
        dashed = " Dashed: the target, or the Bayes rule if there is no finite target."
        return dashed + self._whose_truth + shading + at_cell(self.view, self.cell)

    def _mean_fit(self) -> Iterator[Illustration]:
        """Beyond the standard case, where a fit aims is the question, and one sample cannot say."""
        n = max((n for n in self.usable if n <= LARGEST_AVERAGED_N), default=0)
        count = min(len(self.usable.get(n, ())), AVERAGED_SAMPLES)
        if count < 3 or is_standard_binary(self.view.whole):
            return
        fits = [(one := self.sample(n, i)).sel(self.choice(one), drop=True) for i in range(count)]
        curves = [
            fit["curve"].reset_coords(drop=True).interp(at=fits[0]["at"].values) for fit in fits
        ]
        mean = fits[0].reset_coords(drop=True).assign(curve=xr.concat(curves, "replicate"))
        figure = self._draw_each([mean], [f"n = {n}"], 1, (6.4, 4.0))
        caption = f"The mean of {count} {self._tuned}fits, with a band of two standard errors."
        yield Illustration("mean-fit", caption + self._key, figure)

    def _along(self, name: str) -> tuple[xr.Dataset, str]:
        others = {key: value for key, value in self.choice(self.largest).items() if key != name}
        return self.largest.sel(others), "".join(f", {text}" for text in self._named(others))

    def _gckl_and_error(self, penalty: str) -> Illustration:
        path, fixed = self._along(penalty)
        table = stored(self.view.whole, "spec")["distribution"]
        risk = "expected cost" if "cost" in table else "error rate"
        figure, (ax,) = canvas()
        x = -np.log2(path["lam"] * path["n"])
        ax.plot(x, path["gckl"], label="GCKL", **style(0))
        ax.plot(
            x,
            2 * path["risk"],
            label=f"twice the {risk}",
            **style(1) | {"linestyle": "--"},
        )
        if "bayes_risk" in path.coords:
            least = 2 * float(path["bayes_risk"])
            ax.axhline(least, color=GREY, linewidth=0.8, label="twice the Bayes risk")
        ax.set(
            xlabel="−log₂(nλ)",
            ylim=(
                None,
                min(
                    ax.get_ylim()[1],
                    1.1 * float(max(path["gckl"].median(), 2 * path["risk"].max())) + 0.1,
                ),
            ),
        )
        legend(ax)
        caption = f"GCKL and twice the {risk}, for {self.about}{fixed}."
        return Illustration("gckl", caption + at_cell(self.view, self.cell), figure)

    def _panel(self, name: str) -> Illustration:
        path, fixed = self._along(name)
        fits = [path.isel({name: i}) for i in spread(path.sizes[name], MOST_PANELS)]
        titles = [self._named({name: fit[name].item()})[0] for fit in fits]
        figure = self._draw_each(fits, titles, 5, (2.2, 1.7))
        caption = f"The fits over {symbol(path, name)}, for {self.about}{fixed}.{self._key}"
        return Illustration(f"fits-{name}", caption, figure)

    def _surface(self, *pair: str) -> Illustration:
        figure, (whole, *slices) = canvas(3, size=(3.8, 3.2))
        heat_map(self.largest, "gckl", *pair, ax=whole)
        figure.axes[-1].set_ylabel("GCKL")
        best = self.largest["gckl"].argmin(list(pair))
        for ax, name, other in zip(slices, pair, pair[::-1], strict=True):
            line = self.largest["gckl"].isel({other: best[other]})
            sweep(xr.Dataset({"estimate": line}, attrs=self.largest.attrs), name, ax=ax).set_ylabel(
                "GCKL"
            )
            ax.set_title(literal(self._named({other: line[other].item()})[0]), fontsize="small")
        caption = f"GCKL over both grids for {self.about}, and the slices through its least value."
        return Illustration("gckl-surface", caption + at_cell(self.view, self.cell), figure)

    def _named(self, choice: dict[str, Any]) -> list[str]:
        """A grid of penalties that are powers of two is written as such."""
        texts = []
        for name, value in choice.items():
            if is_penalty_strength(self.view.whole, name):
                are_powers = (np.log2(self.view.whole[name].values) % 1 == 0).all()
                value = power(2, round(np.log2(value))) if are_powers else f"{value:.3g}"
            texts.append(describe_cell({symbol(self.view.whole, name): value}))
        return texts
