"""Measurements, kept one to a line in a JSON Lines file."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Result:
    """One job's runs. `answer` holds what the sides are compared by."""

    job: str
    scale: float
    started: str
    times: list[float] = field(default_factory=list)
    search_times: list[float] = field(default_factory=list)
    phases: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    timed_out: bool = False
    error: str | None = None
    answer: dict[str, Any] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    @property
    def search_seconds(self) -> float | None:
        return statistics.median(self.search_times) if self.search_times else None

    def append_to(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            print(json.dumps(asdict(self)), file=file)


def latest_results(path: Path, scale: float) -> dict[str, Result]:
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    results = (Result(**json.loads(line)) for line in lines)
    return {each.job: each for each in results if each.scale == scale}
