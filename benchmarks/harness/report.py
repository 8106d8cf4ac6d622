"""The results as Markdown."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from .cases import GB, Case, Growth, jobs_of
from .results import Result
from .tables import scaled
from .traces import PHASES

Results = Mapping[str, Result]

_DEFINITIONS = """\
Times are medians of whole processes, from start to exit; memory is the peak resident size.
A peer's search time leaves out its imports and its reading of the table into memory. Ours runs
from the first statement that reads rows to the last count, in one more run with `--show-sql`,
so it includes reading Parquet. Scoring the held-out rows is not timed."""


def markdown(cases: Sequence[Case | Growth], results: Results, scale: float) -> str:
    names = dict.fromkeys(job.name for case in cases for job in jobs_of(case))
    sections = [
        f"A trial: the tables have {scale:g} times the rows stated." if scale != 1 else "",
        _table(
            "Work | subdisc | Against | Its time | Result | Target | Met | Search only | Answers",
            [_case_row(case, results) for case in cases if isinstance(case, Case)],
        ),
        _table(
            "Process | Runs | Median | Range | Search | Peak memory",
            [_job_row(results[name]) for name in names if name in results],
        ),
        _table(
            " | ".join(["Process", *PHASES]),
            [
                _phase_row(results[name])
                for name in names
                if name in results and results[name].phases
            ],
        ),
        _table(
            "Growth with | Top 10 of | Times",
            [_growth_row(case, results, scale) for case in cases if isinstance(case, Growth)],
        ),
        _DEFINITIONS,
    ]
    return "\n\n".join(filter(None, sections))


def faults(cases: Iterable[Case | Growth], results: Results) -> Iterator[str]:
    """Failed processes and answers that differ. A missed target is not a fault."""
    for case in cases:
        for job in jobs_of(case):
            if (result := results.get(job.name)) and result.error:
                yield f"{job.name}: {result.error}"
            elif result and result.timed_out and not job.is_peer:
                yield f"{job.name}: timed out"
        if isinstance(case, Case):
            yield from (f"{case.work}: {each}" for each in _differences(case, results) if each)


def growth_points(growth: Growth, results: Results, scale: float) -> list[tuple[int, float]]:
    return [
        (scaled(at, scale) if growth.axis == "rows" else at, result.seconds)
        for at, job in growth.points.items()
        if (result := results.get(job.name)) and not (result.error or result.timed_out)
    ]


def _table(header: str, rows: Sequence[Sequence[str]]) -> str:
    lines = [header, " | ".join("---" for _ in header.split("|")), *map(" | ".join, rows)]
    return "\n".join(f"| {line} |" for line in lines) if rows else ""


def _others(case: Case, results: Results) -> list[Result]:
    found = (results.get(job.name) for job in case.others)
    return [each for each in found if each and not each.error]


def _case_row(case: Case, results: Results) -> list[str]:
    ours, others = results.get(case.ours.name), _others(case, results)
    other = min(others, key=lambda each: each.seconds, default=None)
    against = [other.job, _time(other)] if other else ["not measured" if case.others else "", ""]
    if not ours or ours.error or ours.timed_out or (case.others and not other):
        return [case.work, _time(ours), *against, "", "", "", "", ""]
    figures, targets, verdicts = zip(*_goals(case, ours, other), strict=True)
    return [
        case.work,
        _time(ours),
        *against,
        *map(", ".join, (figures, targets, verdicts)),
        _search_ratio(case, ours, others),
        _answers(case, results),
    ]


def _goals(case: Case, ours: Result, other: Result | None) -> Iterator[tuple[str, str, str]]:
    """The figure reached, its target, and whether that is met."""
    if other and case.faster:
        ratio = other.seconds / ours.seconds
        bound, otherwise = ("more than ", "unknown") if other.timed_out else ("", "no")
        verdict = "yes" if ratio >= case.faster else otherwise
        yield f"{bound}{ratio:.1f}× as fast", f"{case.faster:g}×", verdict
    if other and case.within:
        ratio = ours.seconds / other.seconds
        yield f"{ratio:.1f}× as long", f"at most {case.within:g}×", _met(ratio <= case.within)
    if other and case.memory_share:
        share, most = ours.peak_bytes / other.peak_bytes, case.memory_share
        yield f"{share:.1%} of its memory", f"at most {most:.0%}", _met(share <= most)
    if most_bytes := case.most_bytes:
        yield _memory(ours), f"under {most_bytes / GB:g} GB", _met(ours.peak_bytes < most_bytes)


def _search_ratio(case: Case, ours: Result, others: Sequence[Result]) -> str:
    """Against the fastest search, which need not be that of the fastest process."""
    searches = [(each.search_seconds, each.job) for each in others if each.search_seconds]
    if not (searches and ours.search_seconds):
        return ""
    seconds, job = min(searches)
    ratio = seconds / ours.search_seconds
    text = f"{ratio:.1f}× as fast" if case.faster else f"{1 / ratio:.1f}× as long"
    return f"{text} ({job.partition(',')[0]})" if len(searches) > 1 else text


def _differences(case: Case, results: Results) -> list[str | None]:
    """One entry for each answer that ours can be checked against."""
    ours = results.get(case.ours.name)
    if not (case.check and ours and ours.answer):
        return []
    return [case.check(ours.answer, each.answer) for each in _others(case, results) if each.answer]


def _answers(case: Case, results: Results) -> str:
    if case.ours.held_out:
        sides = [results[case.ours.name], *_others(case, results)]
        return "held-out accuracy " + " against ".join(map(_accuracy, sides))
    if not (differences := _differences(case, results)):
        return "not checked" if case.check else ""
    return "DIFFER" if any(differences) else "agree"


def _accuracy(result: Result) -> str:
    if "accuracy" not in result.answer:
        return "unknown"
    return "{accuracy:.1%} ({rule_count} rules)".format(**result.answer)


def _job_row(result: Result) -> list[str]:
    times, search = result.times, result.search_seconds
    return [
        result.job,
        str(len(times)),
        _time(result),
        f"{min(times):.2f} to {max(times):.2f} s" if len(times) > 1 else "",
        f"{search:.2f} s" if search else "",
        _memory(result),
    ]


def _phase_row(result: Result) -> list[str]:
    return [result.job, *(f"{seconds / sum(result.phases):.0%}" for seconds in result.phases)]


def _growth_row(growth: Growth, results: Results, scale: float) -> list[str]:
    points = growth_points(growth, results, scale)
    return [growth.axis, growth.work, "; ".join(f"{at:,}: {each:.2f} s" for at, each in points)]


def _time(result: Result | None) -> str:
    if not result or result.error:
        return "failed" if result else "not measured"
    return f"more than {int(result.seconds)} s" if result.timed_out else f"{result.seconds:.2f} s"


def _memory(result: Result) -> str:
    return f"{result.peak_bytes / GB:.2f} GB"


def _met(is_met: bool) -> str:
    return "yes" if is_met else "no"
