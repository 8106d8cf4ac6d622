"""A job is one command line. It is measured once, however many cases use it."""

import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .environments import PEERS, SUBDISC, VARIABLES, peer_python
from .processes import Process, run_process
from .results import Result
from .tables import Source
from .traces import phase_seconds, search_seconds

# A job that has run for this long is not repeated: its noise is small beside its time.
ENOUGH_SECONDS = 30


@dataclass(frozen=True)
class Job:
    """`tool` is subdisc, python, or a peer. An argument that is a table becomes its path."""

    name: str
    tool: str
    arguments: tuple[Source | str | Path, ...]
    timeout: float = 480
    # Whether subdisc runs once more, with --show-sql, to show where its time goes.
    is_traced: bool = False
    held_out: Source | None = None
    most_repeats: int = sys.maxsize

    @property
    def is_peer(self) -> bool:
        return self.tool not in ("subdisc", "python")

    def command(self, scale: float) -> list[str]:
        """Makes any environment or table that is missing."""
        if self.is_peer:
            program = [peer_python(self.tool), PEERS / f"run_{self.tool}.py"]
        else:
            program = [SUBDISC if self.tool == "subdisc" else sys.executable]
        parts = [each.path(scale) if isinstance(each, Source) else each for each in self.arguments]
        return [str(each) for each in (*program, *parts)]


def measure(job: Job, scale: float, repeats: int, timeout: float) -> Iterator[Result]:
    """The result so far, after each run. Every run starts in an empty folder."""
    result = Result(job.name, scale, datetime.now(UTC).isoformat(timespec="seconds"))
    command = job.command(scale)
    for _ in range(min(repeats, job.most_repeats)):
        with tempfile.TemporaryDirectory() as folder:
            _record(result, job, run_process(command, Path(folder), timeout))
        yield result
        if result.error or result.timed_out:
            return
        if sum(result.times) > ENOUGH_SECONDS:
            break
    if job.is_traced:
        with tempfile.TemporaryDirectory() as folder:
            traced = run_process([*command, "--show-sql"], Path(folder), timeout)
            if traced.exit_code == 0:
                result.search_times.append(search_seconds(traced))
                if job.held_out:
                    result.answer["accuracy"] = _accuracy(job.held_out.path(scale), Path(folder))
                else:
                    result.phases = phase_seconds(traced)
            elif not traced.timed_out:
                result.error = _last_words(traced)
        yield result


def _record(result: Result, job: Job, process: Process) -> None:
    result.peak_bytes = max(result.peak_bytes, process.peak_bytes)
    if process.timed_out:
        result.timed_out, result.times = True, [process.seconds]
    elif process.exit_code:
        result.error = _last_words(process)
    else:
        answer = _answer(job, process.output)
        result.times.append(process.seconds - answer.pop("scoring_seconds", 0))
        if "search_seconds" in answer:
            result.search_times.append(answer.pop("search_seconds"))
        result.answer = answer


def _last_words(process: Process) -> str:
    last = process.messages[-1][1] if process.messages else ""
    return f"exit code {process.exit_code}: {last[:300]}"


def _answer(job: Job, output: str) -> dict[str, Any]:
    """In the form that the peers' scripts print."""
    if job.tool != "subdisc":
        return json.loads(output.splitlines()[-1]) if output else {}
    if "json" not in job.arguments:
        return {}
    run = json.loads(output)
    return {
        "exact": run["exact"],
        "rule_count": len(run["rules"]),
        "qualities": [rule["quality"] for rule in run["rules"]],
        "rules": [
            [
                rule.get("target_class"),
                [[each["column"], each.get("value")] for each in rule["conditions"]],
                rule["size"],
                rule.get("positives"),
            ]
            for rule in run["rules"]
        ],
    }


def _accuracy(held_out: Path, folder: Path) -> float:
    """Of the run that is stored in the folder."""
    predict = [SUBDISC, "predict", held_out, "--output", "scored.csv"]
    subprocess.run(predict, cwd=folder, env=VARIABLES, check=True, capture_output=True)
    with (folder / "scored.csv").open(encoding="utf-8", newline="") as file:
        hits = [row["predicted"] == row["y"] for row in csv.DictReader(file)]
    return sum(hits) / len(hits)
