"""Trials in worker processes, one for each source and method."""

import multiprocessing
import os
import signal
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace

from subdisc_sql.errors import InputError
from subdisc_sql.evaluation.trials import Dataset, Plan, Trial, run_trials
from subdisc_sql.options import Options
from subdisc_sql.progress import progress_log

Job = tuple[Dataset, Options]


def run_in_workers(jobs: Sequence[Job], plan: Plan, workers: int) -> list[Trial]:
    """The trials, in the order of the jobs. The workers share the cores between them."""
    for dataset, _ in jobs:
        sources = [dataset.source] + ([] if plan.test is None else [plan.test])
        if "connection" in dataset.options or not all(map(_can_reopen, sources)):
            raise InputError("--jobs needs sources that each worker can open: files or URLs.")
    threads = max(1, (os.cpu_count() or 1) // workers)
    earlier = set(multiprocessing.active_children())
    # A forked child would inherit DuckDB's locks without its threads.
    context = multiprocessing.get_context("spawn")
    ignore_ctrl_c = (signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(workers, context, signal.signal, ignore_ctrl_c) as pool:
        try:
            futures = [
                pool.submit(run_trials, _with_threads(dataset, threads), [options], plan)
                for dataset, options in jobs
            ]
            for done, future in enumerate(as_completed(futures), start=1):
                [trial] = future.result()
                progress_log.info("%d of %d: %s, %s", done, len(jobs), trial.dataset, trial.method)
        except BaseException:
            # Leaving the pool would otherwise wait for every trial.
            for worker in set(multiprocessing.active_children()) - earlier:
                worker.terminate()
            raise
    return [future.result()[0] for future in futures]


def _can_reopen(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and source != "-"


def _with_threads(dataset: Dataset, threads: int) -> Dataset:
    return replace(dataset, options={"threads": threads, **dataset.options})
