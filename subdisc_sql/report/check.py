"""A check, in sentences, tables and charts."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from subdisc_sql.report import charts
from subdisc_sql.report.charts import ACCENT, BAD, GREY, MOST_BARS, WARM, amount, layer, name
from subdisc_sql.report.estimates import Estimates, outcome_text
from subdisc_sql.report.evaluation import MEASURES, SCALES
from subdisc_sql.report.tables import (
    RANK,
    RULE,
    VERDICT,
    VERDICTS,
    Field,
    Record,
    Table,
    by_luck,
    whole,
)
from subdisc_sql.report.view import Block, Figure, Page, Paragraph, Section, Tile, View
from subdisc_sql.targets.registry import target_named
from subdisc_sql.text import and_more, counted

_LISTED = 10
# So many names fit under a chart on a phone. Of more, some are left out.
_GROUPS_NAMED = 13
_CYCLES = (
    "january february march april may june july august september october november december",
    "monday tuesday wednesday thursday friday saturday sunday",
)
_NAME_AND_YEAR = re.compile(r"(\d*)[ ./'-]*([a-z]{3,})[ ,./'-]*(\d*)")


class CheckView(View):
    def __init__(self, check: Record) -> None:
        self.check, self.notes, self.by = check, check["notes"], check["by"]
        self.csv_keys = () if check["rules"] else ("rank", "text", "holds")
        self.estimates = Estimates(target_named(check["target_type"]).wording)
        groups = {each["group"]: each["rules"] for each in check["groups"]}
        self.grouped: list[Record] = [
            {**self._record(rule), "group": "(missing)" if label is None else label}
            | {"group_order": at, "is_flagged": rule["verdict"] == "fails"}
            for at, label in enumerate(in_calendar_order(list(groups)))
            for rule in groups[label]
        ]
        self._by_rank = Table([], self.grouped, group="rank").groups()
        self.records = [self._record(rule) for rule in check["rules"]]

    def sentences(self) -> list[str]:
        """How many rules hold, then any that fail within a group."""
        rules = self.records
        if not rules:
            return ["The run has no rules to check."]
        holding, total = sum(rule["holds"] for rule in rules), len(rules)
        rows = counted(self.check["rows"], "row")
        if all(rule["verdict"] == "too few rows" for rule in rules):
            return [f"The {rows} cannot tell whether the rules hold."]
        if total == 1:
            subject, verb = "The one rule", "holds" if holding else "does not hold"
        else:
            part = {0: "None of the", total: "All"}.get(holding, f"{holding:,} of")
            subject, verb = f"{part} {total:,} rules", "hold" if holding > 1 else "holds"
        outcome, *others = {rule["outcome"] for rule in rules}
        aim = self.check["target"] if others else outcome
        found = [f"{subject} for {aim} {verb} on {rows}."]
        # A rule can hold over all rows and yet have stopped working in the latest months.
        if ranks := sorted({each["rank"] for each in self.grouped if each["is_flagged"]}):
            fail = f"Rule {ranks[0]} fails" if len(ranks) == 1 else f"Rules {_listed(ranks)} fail"
            return [*found, f"{fail} within at least one group of {self.by}."]
        return [*found, f"None fails within a group of {self.by}."] if self.grouped else found

    def table(self) -> Table:
        """The rarest class first."""
        records = [
            {**rule, "failed_in": _listed(self._failures(rule)) or None}
            for rule in sorted(self.records, key=lambda rule: rule["mined_base"] or 0)
        ]
        failed_in = Field(
            "failed_in", "Fails in", meaning=f"the groups of {self.by} where it fails"
        )
        fields = [RANK, RULE, *self._figure_fields(), failed_in]
        return Table(fields, self.estimates.gauged(records), group="heading")

    def blocks(self, details: bool = False) -> Iterator[Block]:
        yield Paragraph(self.sentences(), "bold")
        if not self.records:
            return
        yield Paragraph([self._summary()])
        fields, further = self.table().fields, ("estimate", "lift")
        for heading, own in Table([], self.records, group="heading").groups().items():
            table = Table(fields, own, heading).filled()
            yield table.only("rank", "text", "size", "was", *further, "verdict")
        for rule in self.records:
            if rule["size"] and (own := self._groups_of(rule)):
                title = f"Rule {rule['rank']}: {rule['text']}"
                table = Table([Field("group", self.by), *fields], own, title).filled()
                yield table.only("group", "size", *further, "p_adjusted", "verdict")
        seen = {rule["verdict"] for rule in (*self.records, *self.grouped)}
        legend = [f"{key.capitalize()}: {text}." for key, text in VERDICTS.items() if key in seen]
        yield Paragraph(["Was: the figure when mined.", *legend], "dim")

    def page(self) -> Page:
        check, table = self.check, self.table()
        by_rule = [
            {**each, "heading": f"Rule {rule['rank']}: {rule['text']} → {rule['outcome']}"}
            for rule in table.records
            for each in self._groups_of(rule)
        ]
        fields = [Field("group", self.by), *self._figure_fields()]
        groups = Table(fields, self.estimates.gauged(by_rule), group="heading")
        sections = [
            Section(
                "The rules, recounted",
                "These rules were mined earlier. Each was counted again on these rows, and tested "
                "for whether it still stands out.",
                table,
                "rules",
            ),
            Section(
                f"Drift by {self.by}",
                "Each dot is a rule within one group, with its margin of error. Where it fails, it "
                "is a red cross on a red band; where the rows cannot tell, it is grey. An orange "
                "dash is all rows of the group, and the dashed line is the rule when it was mined.",
                charts="drift",
            ),
            Section(f"Each rule by {self.by}", table=groups, id="groups"),
            Section(
                "Now and then",
                "A bar is the rule on these rows, and is pale where the rule does not hold.",
                charts="rules",
            ),
        ]
        facts = {"Target": check["target"], "Run checked": check["run"], "Method": check["method"]}
        title, (headline, *lead) = "Do the rules still hold in {source}?", self.sentences()
        if limits := [check[key] for key in ("within", "where") if check.get(key)]:
            lead.append(f"Only these rows were used: {' AND '.join(limits)}.")
        return Page(title, headline, sections, [check["source"]], facts, lead, list(self._tiles()))

    def figures(self) -> Iterator[Figure]:
        shown = [each for each in self.table().records if each["estimate"] is not None][:MOST_BARS]
        has_classes = len({each["outcome"] for each in self.records}) > 1
        caption = "{rank}. {text} → {outcome}" if has_classes else "{rank}. {text}"
        rows = [{**x, "label": caption.format(**x), "is_muted": not x["holds"]} for x in shown]
        if rows:
            title = f"The {self.estimates.noun} of the first rules, now and when mined"
            yield Figure("rules", title, self.estimates.bars(rows, "was", "when mined"))
        for rule in rows if self.grouped else ():
            failures = _listed(self._failures(rule))
            title = f"Rule {rule['label']}" + (f" (fails in {failures})" if failures else "")
            yield Figure(f"drift-{rule['rank']}", title, self._drift(self._groups_of(rule)))

    def _record(self, rule: Record) -> Record:
        wording, figure = self.estimates.wording, self.estimates.figure
        base = rule.get(f"weighted_{wording.base_key}", rule[wording.base_key])
        outcome, then = (
            outcome_text(self.check["target"], rule.get("target_class")),
            rule.get("mined_base"),
        )
        heading = (
            outcome
            if base is None
            else f"{outcome}: {wording.base_noun or wording.noun} {figure(base)}"
        )
        return self.estimates.record(rule, base) | {
            "outcome": outcome,
            "heading": heading + ("" if base is None or then is None else f", was {figure(then)}"),
            "was": rule[f"mined_{wording.key}"],
            "mined_base": then,
        }

    def _figure_fields(self) -> list[Field]:
        was = "the figure when the rule was mined"
        return [
            Field("size", "Rows", whole, "the new rows that meet every condition of the rule"),
            Field("was", "Was", self.estimates.figure, was, plain="When mined"),
            *(
                replace(each, plain=f"{each.heading} now") if each.key == "estimate" else each
                for each in self.estimates.fields()
            ),
            by_luck("make it stand out so far"),
            VERDICT,
        ]

    def _groups_of(self, rule: Record) -> list[Record]:
        return self._by_rank.get(rule["rank"], [])

    def _failures(self, rule: Record) -> list[str]:
        return [each["group"] for each in self._groups_of(rule) if each["is_flagged"]]

    def _summary(self) -> str:
        check, verdicts = self.check, Counter(rule["verdict"] for rule in self.records)
        tally = ", ".join(f"{verdict}: {count:,}" for verdict, count in verdicts.items())
        together = [
            f"Together the rules have {each.heading} {each.text(check['performance'])}."
            for each in (MEASURES["auc"], MEASURES["r2"])
            if each.key in check["performance"]
        ]
        limits = "".join(f" {key} {check[key]}" for key in ("within", "where") if check.get(key))
        return " ".join(
            [f"Run {check['run']!r} on {check['source']}{limits} ({tally}).", *together]
        )

    def _tiles(self) -> Iterator[Tile]:
        if not self.records:
            return
        verdicts = Counter(rule["verdict"] for rule in self.records)
        holding = sum(rule["holds"] for rule in self.records)
        others = ", ".join(f"{v}: {count:,}" for v, count in verdicts.items() if v != "holds")
        yield Tile("How many rules still hold?", f"{holding:,} of {len(self.records):,}", others)
        broken = [rule["rank"] for rule in self.records if rule["verdict"] == "fails"]
        answer = f"Rule{'s' * (len(broken) > 1)} {_listed(broken)}" if broken else "None"
        yield Tile("Which have stopped working?", answer, "over all these rows")
        if self.grouped:
            failing = Counter(each["group"] for each in self.grouped if each["is_flagged"])
            answer = f"{len(failing):,} of {len(self.check['groups']):,}"
            yield Tile(
                f"In how many groups of {self.by} does one fail?", answer, _listed(list(failing))
            )
        for key, scale in SCALES.items():
            if answer := MEASURES[key].text(self.check["performance"]):
                yield Tile("How well do they predict together?", answer, scale)

    def _drift(self, groups: Sequence[Record]) -> charts.Spec:
        figure, is_share = self.estimates.figure, self.estimates.wording.is_share
        colours = {"holds": ACCENT, "weaker": ACCENT, "fails": BAD}
        rows = [
            {key: each[key] for key in ("estimate", "base", "verdict")}
            | dict(zip(("low", "high"), each["interval"] or (None, None), strict=True))
            | {"at": at, "group": charts.label(each["group"]), "rows": whole(each["size"] or 0)}
            | {"figure": "" if each["estimate"] is None else figure(each["estimate"])}
            | {"colour": colours.get(each["verdict"], GREY)}
            for at, each in enumerate(groups)
        ]
        axis = {"labelAngle": -45, "labelOverlap": len(groups) > _GROUPS_NAMED, "labelLimit": 110}
        x = name("group", type="ordinal", title=None, sort={"field": "at", "op": "min"}, axis=axis)

        def up(field: str) -> charts.Spec:
            title, scale = self.estimates.noun.capitalize(), {"zero": is_share}
            return amount(field, title, scale=scale, **charts.share_axis(is_share))

        def failing(then: object, otherwise: object) -> Record:
            return {
                "condition": {"test": "datum.verdict == 'fails'", "value": then},
                "value": otherwise,
            }

        own = {"x": x, "color": charts.OWN_COLOUR}
        dash = {"color": WARM, "thickness": 2, "opacity": 1, "size": min(16, 200 / len(rows))}
        return charts.chart(
            layer(rows, "rect", {"color": BAD}, x=x, opacity=failing(0.13, 0)),
            layer(rows, "tick", dash, x=x, y=up("base")),
            layer([{"was": groups[0]["was"]}], "rule", charts.DASHED, y=up("was")),
            layer(rows, "rule", {"strokeWidth": 1.5}, **own, y=up("low"), y2={"field": "high"}),
            layer(
                rows,
                "point",
                {"filled": True, "opacity": 1, "angle": 45},
                **own,
                y=up("estimate"),
                shape=failing("cross", "circle"),
                size=failing(150, 70),
                tooltip=charts.tooltip("group", "rows", "figure", "verdict"),
            ),
            height=200,
        )


def in_calendar_order(labels: list[str | None]) -> list[str | None]:
    """Sort the names of months, with or without a year, or of weekdays. Leave any others."""
    found = {each: _NAME_AND_YEAR.fullmatch(each.strip().lower()) for each in labels if each}
    for cycle in map(str.split, _CYCLES):
        places = {
            label: (int(match[3] or match[1] or 0), at)
            for label, match in found.items()
            for at, full in enumerate(cycle)
            if match and full.startswith(match[2])
        }
        if len(places) == len(found):
            return sorted(labels, key=lambda label: (not label, places.get(label or "", (0, 0))))
    return labels


def _listed(items: Sequence[object]) -> str:
    return and_more([*map(str, items)], _LISTED)
