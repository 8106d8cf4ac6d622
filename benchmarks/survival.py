"""The time to an event, beside lifelines. docs/methods/targets.md has the results.

    SUBDISC_DATA=/path/to/data python benchmarks/survival.py [real noise]

`benchmarks/fitting.py planted --outcomes survival` measures the recovery of planted segments.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from harness.environments import PEERS, WORK, peer_python
from planted import rows
from scipy.stats import norm

import subdisc_sql as sd

# Each table's time and event.
TABLES = {
    "gbsg": ("rfstime", "status"),
    "flchain": ("futime", "death"),
    "unempdur": ("spell", "censor1"),
    "rossi": ("week", "arrest"),
}
ASKED = {"target": "time", "event": "event"}
FOLDS = 5


def read(name):
    time, event = TABLES[name]
    frame = pd.read_parquet(Path(os.environ["SUBDISC_DATA"], "survival", f"{name}.parquet"))
    return frame.rename(columns={time: "time", event: "event"})


def real():
    """Both models meet the same folds, and lifelines scores both."""
    for name in TABLES:
        frame, path = read(name), WORK / "survival.parquet"
        fold = np.random.default_rng(0).permutation(len(frame)) % FOLDS
        predicted = np.zeros(len(frame))
        for held_out in (fold == each for each in range(FOLDS)):
            mined = sd.mine(frame[~held_out], **ASKED)
            predicted[held_out] = mined.predict(frame[held_out]).predicted
        rules = sd.mine(frame, **ASKED).to_dict()["rules"]
        segments = {f"segment_{x['rank']}": rows(frame, x["predicate"]) for x in rules}
        frame.assign(fold=fold, predicted=predicted, **segments).to_parquet(path)
        command = [peer_python("lifelines"), PEERS / "run_lifelines.py", path]
        found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        print(f"{name}: concordance {found['ours']:.3f}, against {found['cox']:.3f} for Cox")
        for rule, theirs in zip(rules, found["segments"], strict=True):
            ours = rule | {"z": norm.isf(rule["p_value"])}
            pairs = (f"{key} {ours[key] or 0:.6g} / {theirs[key] or 0:.6g}" for key in theirs)
            print(f"  {rule['text']}: {', '.join(pairs)}")


def noise(runs=25):
    """No column says anything of the hazard, but one says how soon a row is censored."""
    findings = 0
    for name in TABLES:
        features = read(name).drop(columns=["time", "event"]).head(2000)
        for seed in range(runs):
            random = np.random.default_rng(seed)
            decoy = features.iloc[:, seed % features.shape[1]].rank(pct=True) > 0.5
            event = random.weibull(1.5, len(features))
            leaves = random.exponential(np.where(decoy, 0.3, 1.5))
            time = np.ceil(100 * np.minimum(event, leaves))
            result = sd.mine(features.assign(time=time, event=event <= leaves), **ASKED)
            findings += bool(result.rules or result.drivers)
    print(f"Runs on noise that gave a finding: {findings} of {runs * len(TABLES)}")


if __name__ == "__main__":
    studies = {each.__name__: each for each in (real, noise)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies), metavar="STUDY")
    for study in parser.parse_args().studies:
        studies[study]()
