"""An audit in sentences, tables and charts.

Its figures already respect `--min-cell`, so whatever is drawn from them does too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from subdisc_sql.model.messages import Message
from subdisc_sql.report import charts
from subdisc_sql.report.charts import MOST_BARS, amount, layer
from subdisc_sql.report.estimates import stored_rule_text
from subdisc_sql.report.formats import hundredths, percent, thousandths, times, whole
from subdisc_sql.report.tables import RULE, VERDICT, Cells, Field, Record, Table
from subdisc_sql.report.verdict import (
    coverage,
    findings,
    headline,
    leak_standard,
    what_to_do,
    word_verdict,
)
from subdisc_sql.report.view import Block, Figure, Page, Paragraph, Section, Tile, View
from subdisc_sql.results.audit import (
    Anonymity,
    AuditedModel,
    ClassRisk,
    ColumnRisk,
    Findings,
    ShownRule,
    Status,
)
from subdisc_sql.text import capitalised

_ROWS_PRINTED = 12
_LIFT = Field(
    "lift", "Lift", times, "how many times better that is than chance", plain="Times chance"
)

# fmt: off
_RULES: Cells[ShownRule] = {
    RULE: lambda rule: rule.text,
    Field("size", "Rows", whole, "the rows that the rule applies to"): lambda rule: rule.size,
    Field("confidence", "Right", percent, "how often its guess is right on those rows"):
        lambda rule: rule.confidence,
    _LIFT: lambda rule: rule.lift,
}
_COLUMNS: Cells[ColumnRisk] = {
    Field("column", "Column"): lambda risk: risk.column,
    Field("importance", "Importance", "{:.1%}".format,
          "the share of the uncertainty that it removes"): lambda risk: risk.importance,
    Field("accuracy", "Accuracy alone", percent, "how often a guess from it alone is right"):
        lambda risk: risk.accuracy,
    Field("partner", "Together with", meaning="a column that it needs for that"):
        lambda risk: risk.partner,
    Field("tells", "Tells", meaning="what the figures are about, if not the value"):
        lambda risk: "if it is missing" if risk.is_of_presence else None,
}
_CLASSES: Cells[ClassRisk] = {
    Field("label", "Class"): lambda risk: risk.label,
    Field("range", "Values"): lambda risk: risk.range,
    Field("share", "Share", percent, "the part of all rows that is in the class"):
        lambda risk: risk.share,
    Field("confidence", "Right", percent, "how often a row that is pointed at is in the class"):
        lambda risk: risk.confidence,
    _LIFT: lambda risk: risk.lift,
    Field("recall", "Found", percent, "the part of the class that is pointed at"):
        lambda risk: risk.recall,
    VERDICT: lambda risk: "leak" if risk.leak else "none found",
}
_MODELS: Cells[AuditedModel] = {
    Field("method", "Method"): lambda model: model.method,
    Field("classes", "Classes", whole, "how many classes the sensitive column was cut into"):
        lambda model: model.classes,
    Field("terms", "Terms", whole, "how many words, such as low and high, describe a number"):
        lambda model: model.terms,
    Field("baseline", "Guess", percent, "the accuracy of always naming the commonest class"):
        lambda model: model.baseline,
    Field("accuracy", "Right", percent, "the mean accuracy over the folds of unseen rows"):
        lambda model: model.accuracy,
    Field("accuracy_best", "Best", percent, "the accuracy on the best fold"):
        lambda model: model.accuracy_best,
    Field("nor", "Rules", whole): lambda model: model.nor,
    Field("trl", "Conditions", whole, "their number in all rules together"):
        lambda model: model.trl,
    Field("arl", "Per rule", hundredths): lambda model: model.arl,
    Field("nauck", "Nauck", thousandths, "an index of readability, from 0 to 1 (simplest)"):
        lambda model: model.nauck,
    Field("withheld_rules", "Withheld", whole, "the rules that rest on too few rows to be shown"):
        lambda model: model.withheld_rules or None,
}
_ANONYMITY: Cells[Anonymity] = {
    Field("k", "k", whole, "the people in the smallest group"): lambda worst: worst.k,
    Field("l", "Distinct l", whole, "the fewest sensitive values in any group"):
        lambda worst: worst.l,
    Field("entropy_l", "Entropy l", whole, "the same, counting rare values for less"):
        lambda worst: worst.entropy_l,
    Field("t", "t", thousandths, "the furthest that a group's values lie from those of all rows"):
        lambda worst: worst.t,
    Field("groups", "Groups", whole): lambda worst: worst.groups,
    Field("small_group_rows", "Rows in small groups", whole): lambda worst: worst.small_group_rows,
}
# fmt: on


class AuditView(View):
    csv_keys = (
        *("method", "classes", "terms", "baseline", "accuracy", "accuracy_best"),
        *("nor", "trl", "arl", "nauck"),
    )

    def __init__(self, audit: Findings, details: bool = False) -> None:
        """Only a page with `details` shows the learners."""
        self.details = details
        self.audit, self.notes, self.skipped = audit, audit.notes, audit.skipped
        classes = [
            each
            for each in sorted(audit.classes, key=lambda each: not each.leak)
            if each.classes == audit.strongest.classes or each.leak
        ]
        anonymity = [audit.anonymity] if audit.anonymity else []
        self.quasi = ", ".join(name for each in anonymity for name in each.quasi)
        self.rules = Table.of(
            audit.rules,
            _RULES,
            "Rules that give it away",
            unlisted=_unlisted,
        )
        self.classes = Table.of(classes, _CLASSES, "Classes, on unseen rows")
        self.columns = Table.of(audit.columns, _COLUMNS, "Columns, worst first")
        self.models = Table.of(
            audit.models, _MODELS, "Models: accuracy over the held-out folds, and simplicity"
        )
        self.anonymity = Table.of(anonymity, _ANONYMITY, f"Anonymity by {self.quasi}")

    def sentences(self) -> Sequence[Message]:
        return word_verdict(self.audit)

    def table(self) -> Table:
        return self.columns

    def blocks(self, details: bool = False) -> Iterator[Block]:
        first, *sentences = self.sentences()
        yield Paragraph([first], "bold")
        yield from (Paragraph([sentence]) for sentence in sentences)
        for table in (self.rules, self.classes, self.columns):
            if (total := len(table.records)) > _ROWS_PRINTED:
                title = f"{table.title} ({_ROWS_PRINTED} of {total:,}; --format json has all)"
                table = replace(table, title=title)
            yield table.filled().head(_ROWS_PRINTED)
        if details:
            yield self.models.filled()
        yield self.anonymity.filled()

    def page(self) -> Page:
        audit, sensitive = self.audit, self.audit.sensitive
        steps = [capitalised(x.for_readers.removeprefix("What to do: ")) for x in what_to_do(audit)]
        sections = [
            Section("The verdict", bullets=[each.for_readers for each in findings(audit)]),
            Section("What to do", bullets=steps or ["Nothing was found that needs a change."]),
            Section("What was checked", bullets=list(coverage(audit))),
            Section(
                "The columns, worst first",
                f"How much of the uncertainty about {sensitive} each released column removes, on "
                "unseen rows.",
                self.columns,
                "columns",
                charts="columns",
            ),
            Section(
                "The rules that give it away",
                "Anyone with the release can apply these. Open a rule for its SQL.",
                self.rules,
                "rules",
            ),
            Section(
                "Who can be singled out",
                f"A release can look safe on average and still expose one class of {sensitive}.",
                self.classes,
                "classes",
            ),
            *self._of_learners(),
            Section(
                "Anonymity",
                f"The worst figures over the groups of rows that agree on {self.quasi}.",
                self.anonymity,
                "anonymity",
            ),
        ]
        is_alarm = audit.status is not Status.CLEAR
        facts, tiles = self._of_control() if audit.membership else self._of_attacks()
        title = f"What {{source}} gives away about {sensitive}"
        sources = [each.source for each in (audit, *audit.audits)]
        facts = {"Sensitive column": sensitive, **facts}
        return Page(
            title,
            headline(audit),
            sections,
            list(dict.fromkeys(sources)),
            facts,
            (),
            tiles,
            is_alarm,
        )

    def _of_attacks(self) -> tuple[Record, list[Tile]]:
        options = self.audit.settings
        facts = {
            **({"Methods": ", ".join(options.method)} if self.details else {}),
            **leak_standard(self.audit),
            "Small counts": "no rule or bar that rests on fewer than "
            f"{options.min_cell:,} people is shown",
        }
        return facts, list(self._tiles())

    def _tiles(self) -> Iterator[Tile]:
        """The people at risk, then the test that failed or, if none did, that of accuracy."""
        audit, best, groups = self.audit, self.audit.strongest, self.audit.anonymity
        if audit.people and audit.status is not Status.UNDECIDED:
            yield Tile(
                "Who is at risk?", whole(audit.people_at_risk), f"of {audit.people:,} people"
            )
        presence = audit.presence
        best = (
            presence.strongest if presence and presence.strongest.leak and not best.leak else best
        )
        risks = [*audit.classes, *(presence.classes if presence else ())]
        exposed = max(
            (x for x in risks if x.leak and x.lift), key=lambda x: x.lift or 0, default=None
        )
        if formula := next((each for each in audit.formulas if each.leak), None):
            yield Tile("How often can it be worked out?", percent(formula.exact), "to within 1%")
        elif exposed and not best.leak:
            fact = exposed.range or f"{audit.sensitive} is {exposed.label}"
            yield Tile(
                "How sure can a reader be?", percent(exposed.confidence or 0), f"that {fact}"
            )
            yield Tile("How common is that?", percent(exposed.share), "among everyone")
        elif audit.failed_gates and groups and not best.leak:
            yield Tile("How small is a group?", whole(groups.k), "people in the smallest")
            yield Tile(
                "How varied is it?", whole(groups.l), f"values of {audit.sensitive} at least"
            )
        elif best.leak or not audit.leak:
            yield Tile("How often can it be inferred?", percent(best.accuracy), "at best")
            yield Tile(
                "How often is a blind guess right?",
                percent(best.baseline),
                "by naming the commonest answer",
            )

    def _of_learners(self) -> Iterator[Section]:
        terms = (f"{x.column} is {term.label}" for x in self.audit.memberships for term in x.terms)
        if self.details or any(x in rule.text for x in terms for rule in self.audit.rules):
            yield Section(
                "What the words mean",
                "Each line shows how far a word such as “high” fits each value of a column. The "
                "grey bars show where the rows lie; the end bars also hold all that lies beyond.",
                charts="terms",
            )
        if self.details:
            yield Section(
                "Accuracy against simplicity",
                "Each dot is a set of rules, with its margin of error. The top left is the most "
                "dangerous: accurate, and short enough to apply by hand. The dashed line is "
                "guessing the commonest class.",
                self.models,
                "models",
                charts="models",
            )

    def _of_control(self) -> tuple[Record, list[Tile]]:
        audit = self.audit
        questions = {
            f"Whose {audit.sensitive} is inferred?": audit.inference,
            "Who looks like a member?": audit.membership,
            "Who is copied exactly?": audit.copies,
        }
        return {"Test": "the nearest released row to each of a sample of real ones"}, [
            Tile(
                question,
                percent(risk.members),
                f"of members, and {percent(risk.control)} of others",
            )
            for question, risk in questions.items()
            if risk
        ]

    def figures(self) -> Iterator[Figure]:
        audit = self.audit
        if audit.columns:
            yield Figure("columns", "The columns that give most away", _columns(audit.columns))
        for at, each in enumerate(audit.memberships[:MOST_BARS], 1):
            spec = charts.term_chart(each.terms, each.histogram)
            yield Figure(f"terms-{at}", f"The words for {each.column}", spec)
        for classes in dict.fromkeys(model.classes for model in audit.models):
            models = [model for model in audit.models if model.classes == classes]
            title = f"Each method's accuracy and length, with {classes} classes"
            yield Figure(f"models-{classes}", title, _models(models))


def _unlisted(rule: ShownRule) -> Record:
    """Rules about a value and about its absence count different rows, so each names its own."""
    tests = (each for each in (rule.population, rule.predicate) if each and each != "TRUE")
    return stored_rule_text(rule.text) | {"predicate": " AND ".join(tests)}


def _columns(columns: Sequence[ColumnRisk]) -> charts.Spec:
    rows = [
        {"label": x.column + (" (tells if it is missing)" if x.is_of_presence else "")}
        | {"value": x.importance, "figure": f"{x.importance:.1%}"}
        for x in columns[:MOST_BARS]
    ]
    # The whole scale, so that harmless columns look harmless.
    scale = {"domainMax": 1}
    return charts.labelled_bars(
        rows, "Uncertainty removed", scale=scale, **charts.axis_for(percent)
    )


def _models(models: Sequence[AuditedModel]) -> charts.Spec:
    rows = [
        {"method": each.method, "terms": each.terms or "none", "rules": each.nor}
        | {"conditions": each.trl, "y": each.accuracy, "accuracy": percent(each.accuracy)}
        | {"low": each.interval[0], "high": each.interval[1]}
        for each in models
    ]
    own = {
        "x": amount(
            "conditions",
            "Conditions to read (fewer is simpler)",
            scale={"domainMax": 1.1 * max(each.trl for each in models) + 1},
            axis={"tickMinStep": 1, "format": "d"},
        ),
        "color": charts.name("method", sort=None, title=None),
    }
    up = amount(
        "y", "Accuracy on unseen rows", scale={"domain": [0, 1]}, **charts.axis_for(percent)
    )
    hover = charts.tooltip("method", "terms", "rules", "conditions", "accuracy")
    ends = {"y": {**up, "field": "low"}, "y2": {"field": "high"}}
    return charts.chart(
        layer([{"y": models[0].baseline}], "rule", charts.DASHED, y=up),
        layer(rows, "rule", {"strokeWidth": 1.5}, **own, **ends),
        layer(rows, "circle", {"size": 110, "opacity": 1}, **own, y=up, tooltip=hover),
        height=280,
    )
