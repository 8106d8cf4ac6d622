"""Mining on one part of the rows, and testing the rules on the other."""

from dataclasses import replace

from subdisc_sql.counting.patterns import count_patterns
from subdisc_sql.errors import InputError
from subdisc_sql.inference.splits import holdout
from subdisc_sql.methods.evaluation.retest import DriverRetest, Retest, retest, retest_drivers
from subdisc_sql.methods.figures.breakdown import with_breakdowns
from subdisc_sql.methods.figures.summary import recount
from subdisc_sql.methods.mining import mine_population
from subdisc_sql.model.estimates import RateFigures
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.progress import progress_log
from subdisc_sql.results.drivers import Driver
from subdisc_sql.results.rule_set import Run
from subdisc_sql.results.segment import Holdout
from subdisc_sql.sources.population import Population


def mine_with_holdout(population: Population, options: Options) -> Run:
    """The rules, their votes and their p-values come from the mining part alone.

    The plain figures are the whole population's, since a split cannot be stored as a condition
    and a stored predicate must return its `size`. Its `holdout` has the unseen rows' figures.
    """
    with population.engine.scratch_scope():
        progress_log.info("Setting rows aside")
        seen, unseen = holdout(population, options.holdout or 0, options.seed)
        if not (seen.size and unseen.size):
            raise InputError(
                f"--holdout {options.holdout} leaves none of the {population.size:,} rows to "
                f"{'test' if seen.size else 'mine'}. Try 0.3."
            )
        note = f"Mined on {seen.size:,} rows, with {unseen.size:,} held out."
        run = mine_population(seen, options)
        # Each is derived once, since that may take a join.
        unseen, whole = (x.with_derived(run.rule_set.derived) for x in (unseen, population))
        patterns = count_patterns(run.rule_set, unseen)
        [tests] = retest(run.rule_set, unseen, [patterns], run.options["significance"])
        [driver_tests] = retest_drivers(run.rule_set, unseen, run.options["significance"])
        rule_set = with_breakdowns(recount(whole, run.rule_set), whole, options)
    rules = tuple(
        replace(rule, holdout=_holdout(test))
        for rule, test in zip(rule_set.rules, tests, strict=True)
    )
    drivers = tuple(map(_held_out, rule_set.drivers, driver_tests))
    if drivers:
        holding = sum(test.verdict.holds for test in driver_tests)
        note += f" Drivers that hold there: {holding:,} of {len(drivers):,}."
    if rules:
        holding = sum(test.verdict.holds for test in tests)
        note += f" Rules that hold there: {holding:,} of {len(rules):,}."
    return replace(
        run,
        rule_set=replace(rule_set, rules=rules, drivers=drivers),
        population=population.relation.source_sql(population.condition),
        notes=(*run.notes, Message(note)),
    )


def _held_out(driver: Driver, retested: DriverRetest) -> Driver:
    steps = tuple(
        replace(step, holdout_size=unseen.size, holdout_estimate=unseen.estimate.value)
        for step, unseen in zip(driver.steps, retested.steps, strict=True)
    )
    return replace(driver, steps=steps, holdout_verdict=retested.verdict)


def _holdout(retested: Retest) -> Holdout:
    segment, estimate = retested.segment, retested.segment.estimate
    rate, counted = estimate.figures, segment.counted.figures
    if isinstance(rate, RateFigures) and isinstance(counted, RateFigures):
        estimate = replace(estimate, figures=RateFigures(counted.positives, None, rate.lift, None))
    return Holdout(
        size=segment.size,
        units=segment.units,
        estimate=estimate,
        test=segment.test,
        verdict=retested.verdict,
    )
