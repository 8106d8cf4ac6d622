"""One contrast's answer: its tested drivers, and its list of exceptions and pockets."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from subdisc_sql.methods.fitting.drivers import TestedDriver, with_tested_drivers
from subdisc_sql.methods.fitting.listing import choose_list
from subdisc_sql.methods.fitting.pockets import find_pockets
from subdisc_sql.methods.fitting.pool import Model, Pool
from subdisc_sql.methods.fitting.problem import ModelTerm, Problem
from subdisc_sql.methods.fitting.selection import best_model


class Answer:
    """Holds the `drivers` and the `listed` rules, and chooses again when a rule fails its test.

    There is one of the `models` for each stage of the contrast, and the first has the drivers.
    `classes` maps a rule's sign to its class. Pockets are sought in the rows of `searched`. So
    many `contrasts` share the significance level.
    """

    drivers: list[TestedDriver]
    listed: list[ModelTerm]

    def __init__(
        self,
        models: Sequence[Model],
        classes: Mapping[int, int],
        searched: Problem,
        contrasts: int,
    ) -> None:
        self.classes = classes
        self.problem = models[0].pool.problem
        self._models = list(models)
        self._searched = replace(searched, signs=tuple(classes))
        self._contrasts = contrasts
        self._forbidden: list[ModelTerm] = []
        self._prepare()
        self._choose()

    def forbid(self, failed: Collection[ModelTerm]) -> None:
        self._forbidden += failed
        if any(each in self._worths for each in failed):
            for at, model in enumerate(self._models):
                if any(each in failed for each in model.rules):
                    model.pool.forbid(self._forbidden)
                    self._models[at] = best_model(model.pool, model.terms)
            self._prepare()
        self._choose()

    def _prepare(self) -> None:
        """Test the drivers, and gather the candidates for the list."""
        first_class = next(iter(self.classes.values()))
        first, self.drivers = with_tested_drivers(self._models[0], first_class, self._contrasts)
        self._models[0] = first
        self._worths = {
            rule: model.gain_of(rule) / (model.explained + 1e-9)
            for model in self._models
            for rule in model.rules
            if rule.sign in model.pool.problem.signs
        }
        pockets = find_pockets(self._searched, first.drivers, [*self._worths])
        problem = replace(self.problem, explained=first.explained, most_drivers=0)
        self._pool = Pool(problem, [*self._worths, *pockets]) if self._worths or pockets else None

    def _choose(self) -> None:
        if self._pool is None:
            self.listed = []
            return
        self._pool.is_allowed[self._pool.places(self._worths)] = True
        self._pool.forbid(self._forbidden)
        most_pockets = {sign: self._most_pockets(sign) for sign in self.classes}
        self.listed = choose_list(self._pool, self._worths, most_pockets)

    def _most_pockets(self, sign: int) -> int:
        """More pockets than the drivers have peaks would only cut the same columns again.

        A lone trend still gets two, for its top and for the broad stretch below. The commoner of
        two classes needs just one, to say where it is safest.
        """
        axes = self.problem.grid.axes
        peaks = sum(x.function.peaks(axes[x.function.axis], sign) for x in self.drivers)
        return min(peaks + (peaks == 1), self.problem.top if sign in self.problem.signs else 1)
