"""The store under locks, kills, full disks and files that are not its own."""

import gzip
import hashlib
import pickle
import re
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
from support.made_runs import made_run

import subdisc_sql as sd
from subdisc_sql.store import opening

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")

PRELUDE = """
import logging, os, pickle, resource, signal, sys
import subdisc_sql as sd
result = sd.Result(pickle.load(open(sys.argv[1], "rb")))
store = sys.argv[2]
"""
# Forks one writer for each step given, and kills it after that many writes. The last
# is killed after its commit, before DuckDB has moved its log into the file.
KILLED_AT_EACH_STEP = """
import subdisc_sql.store.runs
from subdisc_sql.engines.base import Engine

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

class Killer(logging.Handler):
    def emit(self, record):
        if record.getMessage().startswith(("INSERT", "COMMIT", "CREATE", "ALTER")):
            self.left -= 1
            if self.left < 0:
                die()

for step in map(int, sys.argv[3:]):
    if not os.fork():
        killer, log = Killer(), logging.getLogger("subdisc_sql.statements")
        killer.left, Engine.close = step, die
        log.addHandler(killer)
        log.setLevel(logging.DEBUG)
        result.save(store)
        os._exit(0)
    print(os.wait()[1], flush=True)
    input()
"""
# Forks one writer for each run given. All start when the pipe closes.
TOGETHER = """
import subdisc_sql.store.runs
gate, opener = os.pipe()
for path in sys.argv[3:]:
    if not os.fork():
        os.close(opener)
        result = sd.Result(pickle.load(open(path, "rb")))
        os.read(gate, 1)
        result.save(store)
        os._exit(0)
os.close(opener)
print(*(os.wait()[1] for _ in sys.argv[3:]))
"""


@pytest.fixture
def store(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work" / "rules.duckdb"


def pickled(store, run):
    path = store.parent.parent / f"{run.run_id}.pickle"
    path.write_bytes(pickle.dumps(run))
    return path


def writer(store, run, script, *arguments):
    command = [sys.executable, "-c", PRELUDE + script, pickled(store, run), store]
    command += map(str, arguments)
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def resume(process):
    print(file=process.stdin, flush=True)


def run_ids_in_any_table(store):
    with duckdb.connect(store, read_only=True) as connection:
        tables = connection.execute(
            "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'subdisc'"
        ).fetchall()
        return {
            run_id
            for (table,) in set(tables) - {("meta",)}
            for (run_id,) in connection.execute(f"SELECT run_id FROM subdisc.{table}").fetchall()
        }


def spare_store(error):
    return re.search(r"use --store (\S+)$", str(error.value))[1]


def test_runs_that_finish_together_on_a_new_store_are_all_stored(store):
    runs = [made_run(seed) for seed in range(3)]
    with writer(store, runs[0], TOGETHER, *(pickled(store, run) for run in runs)) as process:
        assert process.stdout.read().split() == ["0"] * 3
    assert len({run.name for run in sd.runs(store)}) == 3
    assert all(sd.load(store, run.run_id).run.rule_set == run.rule_set for run in runs)
    assert list(store.parent.iterdir()) == [store]


def test_threads_take_turns(store):
    with ThreadPoolExecutor(3) as pool:
        names = list(pool.map(lambda seed: sd.Result(made_run(seed)).save(store).name, range(3)))
    assert sorted(run.name for run in sd.runs(store)) == sorted(set(names))


def test_a_locked_store_gives_one_line_and_the_run_goes_beside_it(store, monkeypatch):
    monkeypatch.setattr(opening, "LOCK_WAIT_SECONDS", 0.1)
    hold = "import duckdb; held = duckdb.connect(store); print(flush=True); input()"
    run = made_run(1)
    with writer(store, run, hold) as holder:
        holder.stdout.readline()
        with pytest.raises(sd.StoreError, match="is locked by another program") as error:
            sd.Result(run).save(store)
        with pytest.raises(sd.StoreError, match="is locked"):
            sd.load(store)
        resume(holder)
    assert "\n" not in str(error.value)
    assert sd.load(spare_store(error)).save(store).run.rule_set == run.rule_set
    assert [each.run_id for each in sd.runs(store)] == [run.run_id]


@pytest.mark.parametrize("is_new", [False, True])
def test_a_killed_writer_leaves_whole_runs_only(store, is_new):
    earlier = [] if is_new else [sd.Result(made_run(1)).save(store).run]
    run, steps = made_run(2), [1, 5, 11, 99]
    with writer(store, run, KILLED_AT_EACH_STEP, *steps) as process:
        for step in steps:
            assert process.stdout.readline() == "9\n"
            expected = [*earlier, run] if step == 99 else earlier
            assert run_ids_in_any_table(store) == {each.run_id for each in expected}
            assert all(
                sd.load(store, each.run_id).rules == each.rule_set.rules for each in expected
            )
            resume(process)
    assert sd.Result(made_run(3)).save(store).run == sd.load(store).run


@pytest.mark.parametrize(("name", "version"), [("format_1_commands", 1), ("format_2", 2)])
def test_a_kill_during_an_upgrade_leaves_the_older_format_whole(store, name, version):
    packed = Path(__file__).with_name(f"{name}.duckdb.gz").read_bytes()
    store.write_bytes(gzip.decompress(packed))
    earlier, run, steps = sd.load(store, "holdout").run, made_run(2), [1, 2, 5, 99]
    run_ids = run_ids_in_any_table(store)
    with writer(store, run, KILLED_AT_EACH_STEP, *steps) as process:
        for step in steps:
            assert process.stdout.readline() == "9\n"
            is_done = step == 99
            with duckdb.connect(store, read_only=True) as connection:
                [(found,)] = connection.execute("FROM subdisc.meta").fetchall()
            assert found == (3 if is_done else version)
            assert run_ids_in_any_table(store) == run_ids | ({run.run_id} if is_done else set())
            assert sd.load(store, earlier.run_id).run == earlier
            resume(process)


@pytest.mark.parametrize(
    ("is_new", "limit", "rules"), [(True, 5_000, 6), (False, 5_000, 6), (False, 700_000, 1500)]
)
def test_a_full_disk_leaves_earlier_runs_whole(store, is_new, limit, rules):
    earlier = [] if is_new else [sd.Result(made_run(1)).save(store).run]
    script = f"""
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
try:
    result.save(store)
except sd.StoreError as error:
    print(error)
"""
    [line] = writer(store, made_run(2, rules=rules), script).communicate()[0].splitlines()
    assert "File too large" in line
    later = sd.Result(made_run(3)).save(store).run
    assert run_ids_in_any_table(store) == {each.run_id for each in (*earlier, later)}
    assert all(sd.load(store, each.run_id).run == each for each in earlier)
    assert list(store.parent.iterdir()) == [store]


def test_a_newer_format_is_refused_untouched(store):
    sd.Result(made_run(1)).save(store)
    with duckdb.connect(store) as connection:
        connection.execute("UPDATE subdisc.meta SET format_version = 4")
    before = hashlib.sha256(store.read_bytes()).digest()
    for use in (sd.load, sd.runs, sd.Result(made_run(2)).save):
        with pytest.raises(sd.StoreError, match=r"has format 4.*upgrade subdisc"):
            use(store)
    assert hashlib.sha256(store.read_bytes()).digest() == before


@pytest.mark.parametrize("name", ["data.csv", "notes.duckdb", "other.db"])
def test_a_file_that_is_no_store_is_not_damaged(store, name):
    path = store.with_name(name)
    if name == "other.db":
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("CREATE TABLE t (a)")
    else:
        path.write_text("a,b\n1,2\n")
    before, run = path.read_bytes(), made_run(1)
    with pytest.raises(sd.InputError, match="is not a DuckDB file") as error:
        sd.Result(run).save(path)
    assert path.read_bytes() == before
    assert sd.load(spare_store(error)).run.rule_set == run.rule_set


def test_a_schema_of_that_name_with_other_tables_is_left_as_it_was(store):
    with duckdb.connect(store) as connection:
        connection.execute("CREATE SCHEMA subdisc; CREATE TABLE subdisc.rules AS SELECT 1 AS mine")
    with pytest.raises(sd.StoreError, match="Cannot write to the store"):
        sd.Result(made_run(1)).save(store)
    with duckdb.connect(store) as connection:
        assert connection.execute("SELECT table_name FROM duckdb_tables()").fetchall() == [
            ("rules",)
        ]


def test_reading_a_missing_store_creates_nothing(store):
    with pytest.raises(sd.InputError, match="No store"):
        sd.load(store)
    assert not list(store.parent.iterdir())


def test_a_store_in_a_missing_folder_loses_nothing(store, monkeypatch):
    monkeypatch.chdir(store.parent)
    run = made_run(1)
    with pytest.raises(sd.StoreError, match="No such file") as error:
        sd.Result(run).save("nowhere/rules.duckdb")
    assert sd.load(spare_store(error)).run.run_id == run.run_id


def test_the_log_of_a_deleted_store_does_not_come_back(store):
    with writer(store, made_run(1), KILLED_AT_EACH_STEP, 99) as process:
        process.stdout.readline()
        resume(process)
    store.unlink()
    assert store.with_suffix(".duckdb.wal").exists()
    run = sd.Result(made_run(2)).save(store).run
    assert run_ids_in_any_table(store) == {run.run_id}
