"""`until` and `widen` as options of a run, which overrule the scenario's."""

import warnings
from dataclasses import asdict, dataclass, replace

from ..errors import require
from ..spec.load import check_totals
from ..spec.model import Scenario
from ..spec.pairing import check_until
from ..spec.problems import Place
from ..spec.until import DEFAULT_WIDEN, ERRORS, read_until


@dataclass(frozen=True)
class Goals:
    relative_error: float | None = None
    absolute_error: float | None = None
    most: int | None = None
    widen: bool = False

    @property
    def flags(self) -> list[str]:
        """As a job's command line has them."""
        given = (f"--{key.replace('_', '-')}={value!r}" for key, value in self._until.items())
        return [*given, *["--widen"] * self.widen]

    @property
    def _until(self) -> dict[str, float]:
        return {k: v for k, v in asdict(self).items() if k != "widen" and v is not None}

    def applied_to(self, study: Scenario) -> Scenario:
        if self.widen:
            methods = {
                id(method): replace(method, widen=method.widen or DEFAULT_WIDEN)
                for method in (group.method for group in study.groups)
            }
            groups = (replace(group, method=methods[id(group.method)]) for group in study.groups)
            study = replace(study, groups=tuple(groups))
        if not (given := self._until):
            return study
        table = study.until.table() if study.until else {}
        if "most" in table:
            table["most"] = max(table["most"], study.replicates)
        if given.keys() & ERRORS:
            table = {key: value for key, value in table.items() if key not in ERRORS}
        require(table or given.keys() & ERRORS, "most needs a relative or an absolute error")
        place = Place("", "until")
        until = read_until(table | given, study.groups, study.replicates, place)
        if not study.until:
            check_until(until, study.groups, place)
        check_totals(study := replace(study, until=until), place)
        for caution in place.cautions:
            warnings.warn(caution, UserWarning, 3)
        return study
