"""Samples from one population, and scores on another."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..errors import InputError, require
from .base import Source

OF_TRAINING = frozenset(
    [
        *("sampling", "oversampling", "sampling_cost", "fixed_design", "draws_itself"),
        *("draw", "training_set", "tuning_set", "unlabelled_set", "check_size", "size_cautions"),
    ]
)


@dataclass(frozen=True, eq=False)
class Shifted:
    """The members of a source that speak of samples are `training`'s. The rest, such as p, the
    test points and the Bayes risk, are `test`'s."""

    training: Source
    test: Source

    def __post_init__(self) -> None:
        for name, words in (("dimension", "the dimension {}"), ("classes", "{} classes")):
            ours, theirs = (getattr(each, name) for each in (self.training, self.test))
            require(
                ours == theirs,
                f"the test population has {words.format(theirs)}, and the training one has {ours}",
            )
        if self.training.knows_p != self.test.knows_p:
            raise InputError("p must be known in both populations, or in neither")

    def __getattr__(self, name: str) -> Any:
        side = "training" if name in OF_TRAINING else "test"
        return getattr(object.__getattribute__(self, side), name)

    def cautions(self) -> list[str]:
        return [*self.training.cautions(), *self.test.cautions()]

    def breaches(self) -> Iterator[str]:
        yield from self.training.breaches()
        yield from (f"in the test population, {breach}" for breach in self.test.breaches())

    def facts(self) -> dict[str, Any]:
        table = {key: value for key, value in self.training.facts().items() if key == "table"}
        return self.test.facts() | table | {"shifted": 1}
