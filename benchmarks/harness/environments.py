"""An environment for each peer, made once from the pinned versions in peers/pins/."""

import compileall
import os
import subprocess
import sys
import venv
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parents[1]
WORK = BENCHMARKS / ".work"
PEERS = BENCHMARKS / "peers"
SUBDISC = Path(sys.executable).with_name("subdisc")
# Every tool may cache its bytecode. A warm-up run then compiles all that it imports.
VARIABLES = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def peer_python(peer: str) -> Path:
    folder, pins = WORK / "peers" / peer, PEERS / "pins" / f"{peer}.txt"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text() != pins.read_text():
        print(f"Installing {peer}", file=sys.stderr)
        venv.create(folder, symlinks=True)
        install = ["install", "--quiet", "--no-deps", "--no-compile", "--requirement", pins]
        subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
        warm_up = [python, PEERS / f"run_{peer}.py", "--help"]
        subprocess.run(warm_up, env=VARIABLES, stdout=subprocess.DEVNULL, check=True)
        installed.write_text(pins.read_text())
    return python


def warm_up_subdisc() -> None:
    for package in ("subdisc_sql", "cli"):
        compileall.compile_dir(BENCHMARKS.parent / package, quiet=1)
    subprocess.run([SUBDISC, "--help"], env=VARIABLES, stdout=subprocess.DEVNULL, check=True)
