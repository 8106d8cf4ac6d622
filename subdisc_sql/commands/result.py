"""What `mine`, `measure`, `compare` and `load` return."""

from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, get_args, overload

from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.messages import Message
from subdisc_sql.report.view import View
from subdisc_sql.report.viewable import Viewable
from subdisc_sql.results.comparison import Comparison, MovedSegment
from subdisc_sql.results.drivers import Driver
from subdisc_sql.results.rule_set import Rule, Run
from subdisc_sql.results.run_keys import STEP_COLUMNS, rule_record, run_json, step_records
from subdisc_sql.sources.options import SourceOptions, refuse_unknown_options
from subdisc_sql.store import DEFAULT_STORE, Store

if TYPE_CHECKING:
    import pandas as pd

    from subdisc_sql.commands.predict import Written
    from subdisc_sql.methods.prediction.scoring import Threshold

_RULES_SHOWN = 20
_PREDICT_OPTIONS = ("output", "into", "replace", "threshold", "target_class")

Part = Literal["rules", "drivers"]


def wants_drivers(part: Part) -> bool:
    if part not in get_args(Part):
        raise unknown("part", str(part), get_args(Part))
    return part == "drivers"


def mined_run(run: Run | Comparison) -> Run:
    """The run, unless it is a comparison, whose segments neither predict nor hold on other rows."""
    if isinstance(run, Comparison):
        named = f"The run {run.name!r}" if run.name else "The run"
        raise InputError(
            f"{named} cannot be used here: it compares two periods, and so predicts nothing for a "
            "row. For other periods, run subdisc compare again; subdisc rows lists a segment's "
            "rows, and --format json has its SQL. Choose another with --run."
        )
    return run


class Result(Viewable):
    """Mined rules or a comparison, with all that is needed to show, store and apply them."""

    def __init__(self, run: Run | Comparison) -> None:
        self.run = run

    @property
    def rules(self) -> tuple[Rule, ...] | tuple[MovedSegment, ...]:
        """The rules in rank order, each with its text, SQL predicate and figures."""
        return self.run.segments

    @property
    def drivers(self) -> tuple[Driver, ...]:
        """The columns that explain the target, the most important first, each with its steps."""
        return () if isinstance(self.run, Comparison) else self.run.rule_set.drivers

    @property
    def name(self) -> str | None:
        """The run's name: the one given to `mine`, or the one that `save` chose."""
        return self.run.name

    @property
    def notes(self) -> tuple[Message, ...]:
        """The remarks that the command would print, such as how the source was read."""
        return self.run.notes

    def to_dict(self) -> dict[str, Any]:
        """The object that `subdisc mine --format json` prints."""
        return self.run.to_dict() if isinstance(self.run, Comparison) else run_json(self.run)

    def view(self) -> View:
        """The rules in sentences, tables and charts."""
        if isinstance(self.run, Comparison):
            from subdisc_sql.report.compare import CompareView

            return CompareView(self.run)
        from subdisc_sql.report.mining import MiningView

        return MiningView(self.run)

    def to_records(self, part: Part = "rules") -> list[dict[str, Any]]:
        """One flat dictionary for each rule or, with "drivers", for each step of a driver."""
        if wants_drivers(part):
            return [] if isinstance(self.run, Comparison) else step_records(self.run.rule_set)
        if isinstance(self.run, Comparison):
            return [each.to_record() for each in self.run.segments]
        return [rule_record(rule, self.run.rule_set) for rule in self.run.segments]

    def to_pandas(self, part: Part = "rules") -> "pd.DataFrame":
        """One row for each rule or, with "drivers", for each step of a driver."""
        import pandas as pd

        if records := self.to_records(part):
            return pd.DataFrame(records)
        return pd.DataFrame(
            columns=[*(STEP_COLUMNS if part == "drivers" else self.view().csv_keys)]
        )

    def save(self, store: Store = DEFAULT_STORE, *, name: str | None = None) -> Self:
        """Add the run to the rule tables in a DuckDB file, at a URL or on a connection."""
        from subdisc_sql.store.runs import save_run

        self.run = save_run(store, self.run, name)
        return self

    @overload
    def predict(
        self,
        source: Any,
        *,
        threshold: float | None = None,
        target_class: Any = None,
        **options: Unpack[SourceOptions],
    ) -> "pd.DataFrame": ...

    @overload
    def predict(
        self,
        source: Any,
        *,
        output: str | PathLike[str] | None = None,
        into: str | None = None,
        replace: bool = False,
        threshold: float | None = None,
        target_class: Any = None,
        **options: Unpack[SourceOptions],
    ) -> "Written": ...

    def predict(
        self,
        source: Any,
        *,
        output: str | PathLike[str] | None = None,
        into: str | None = None,
        replace: bool = False,
        threshold: float | None = None,
        target_class: Any = None,
        **options: Unpack[SourceOptions],
    ) -> "pd.DataFrame | Written":
        """The source's rows with `predicted`, `p_<class>` and `fired_rules` added.

        They come as a DataFrame, unless `output` names a file or `into` names a new table in
        the source's database. With a `threshold`, the target class is predicted wherever its
        probability reaches it.
        """
        from subdisc_sql.commands.predict import predict_file, predict_frame, predict_table

        refuse_unknown_options(options, _PREDICT_OPTIONS)
        if output is not None and into is not None:
            raise InputError("Give --output or --into, not both.")
        cut = self._threshold(threshold, target_class)
        if into is not None:
            return predict_table(self._mined, source, options, cut, into, replace)
        if output is not None:
            return predict_file(self._mined, source, options, cut, output)
        return predict_frame(self._mined, source, options, cut)

    def to_sql(
        self,
        dialect: str = "duckdb",
        table: str | None = None,
        *,
        threshold: float | None = None,
        target_class: Any = None,
        as_of: Any = None,
        related: Any = None,
    ) -> str:
        """A standalone query that scores `table`, by default the one that was mined.

        `as_of` replaces the run's, and `related` names the tables to read in place of the run's.
        """
        from subdisc_sql.commands.predict import scoring_sql
        from subdisc_sql.methods.prediction.related_rows import RelatedSteps

        cut = self._threshold(threshold, target_class)
        steps = RelatedSteps.of(self._mined, as_of, related)
        return scoring_sql(self._mined, dialect, table, cut, steps)

    def install(
        self,
        database: Store,
        name: str,
        *,
        table: str | None = None,
        macro: bool = False,
        replace: bool = False,
        threshold: float | None = None,
        target_class: Any = None,
        as_of: Any = None,
        related: Any = None,
    ) -> None:
        """Create a view `name` that scores `table`, or a DuckDB macro that scores any table."""
        from subdisc_sql.commands.predict import install_macro, install_view
        from subdisc_sql.methods.prediction.related_rows import RelatedSteps

        cut = self._threshold(threshold, target_class)
        steps = RelatedSteps.of(self._mined, as_of, related)
        if macro:
            install_macro(self._mined, database, name, cut, replace, steps)
        else:
            install_view(self._mined, database, name, table, cut, replace, steps)

    @property
    def _mined(self) -> Run:
        return mined_run(self.run)

    def _threshold(self, probability: float | None, target_class: Any) -> "Threshold | None":
        from subdisc_sql.methods.prediction.scoring import resolve_threshold

        return resolve_threshold(self._mined, probability, target_class)

    def __repr__(self) -> str:
        """The answer as a terminal shows it, with the skipped columns and the notes."""
        from subdisc_sql.report.mining import MiningView
        from subdisc_sql.report.text import plain_text

        run = self.run
        return plain_text(MiningView(run, _RULES_SHOWN) if isinstance(run, Run) else self.view())
