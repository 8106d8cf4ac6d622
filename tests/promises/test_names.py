"""Every flag, keyword, key, column and import path in promised.toml is still there."""

import csv
import inspect
import io
import pkgutil
import shlex
import tomllib
from contextlib import chdir
from pathlib import Path

import duckdb
import pytest
from support.cli import subdisc
from support.shops import write_shops
from typer.main import get_command

import subdisc_sql as sd
from subdisc_cli.main import build_app

PROMISED = tomllib.loads(Path(__file__).with_name("promised.toml").read_text(encoding="utf-8"))
GROUPS = PROMISED["flags"] | PROMISED["groups"]
COMMANDS = [name for name in PROMISED["flags"] if not name.startswith("@")]
# In Python, the result's methods do the work of these flags.
NO_KEYWORD = {"format", "details", "report", "no_store", "show_sql", "store"}


def names(text):
    words = text.split()
    return [name for word in words for name in (GROUPS[word].split() if "@" in word else [word])]


def missing(text, found):
    return [name for name in names(text) if name not in found]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("promises")
    write_shops(folder)
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.delenv("SUBDISC_STORE", raising=False)
        yield folder


@pytest.fixture(scope="module")
def outputs(folder):
    """Each command's JSON and CSV heading. They leave their runs in the folder's store."""
    found = {}
    for case, promised in PROMISED["output"].items():
        words = shlex.split(promised["command"])
        document = subdisc(*words, "--format", "json").json()
        again = ["show"] if words[0] in ("mine", "measure", "compare") else words
        found[case] = (
            document,
            next(csv.reader(io.StringIO(subdisc(*again, "--format", "csv").out))),
        )
    return found


def test_flags():
    commands = get_command(build_app()).commands
    for name in COMMANDS:
        flags = {
            flag + ("" if each.is_flag else "=..." if each.multiple else "=")
            for each in commands[name].params
            if each.param_type_name == "option"
            for flag in [*each.opts, *each.secondary_opts]
        }
        assert missing(PROMISED["flags"][name], flags) == [], name


@pytest.mark.parametrize("name", sorted({*COMMANDS} & {*sd.__all__} - {"runs"}))
def test_each_flag_is_a_keyword(name):
    flags = [flag.strip("-=.").replace("-", "_") for flag in names(PROMISED["flags"][name])]
    keywords = {flag for flag in flags if not flag.startswith(("no_", "fail_"))} - NO_KEYWORD
    assert keywords <= inspect.signature(getattr(sd, name)).parameters.keys()


@pytest.mark.parametrize("name", PROMISED["parameters"])
def test_parameters(name):
    function = pkgutil.resolve_name(f"subdisc_sql.{name}")
    found = dict(inspect.signature(function).parameters)
    found.pop("self", None)
    promised = PROMISED["parameters"][name].split()
    positional = [each for each in promised if not each.endswith("=")]
    assert [*found][: len(positional)] == positional
    assert all(found[each].kind is found[each].POSITIONAL_OR_KEYWORD for each in positional)
    assert {each.rstrip("=") for each in promised} <= found.keys()
    added = [each for key, each in found.items() if key not in positional]
    assert all(x.default is not x.empty or x.kind is x.VAR_KEYWORD for x in added)


@pytest.mark.parametrize("module", PROMISED["modules"])
def test_import_paths(module):
    assert missing(PROMISED["modules"][module], dir(pkgutil.resolve_name(module))) == []


def test_attributes(folder):
    quick = {"method": "top-k", "top": 1, "depth": 1}
    result = sd.mine("plants.csv", **quick).save("python.duckdb")
    objects = {
        "Result": result,
        "Rule": result.rules[0],
        "Check": sd.check("plants.csv", run=result),
        "Evaluation": sd.evaluate("plants.csv", folds=2, **quick),
        "Audit": sd.audit("plants.csv", sensitive="kind", method="farni", depth=1, folds=2),
        "Description": sd.describe("plants.csv"),
        "Comparison": sd.compare("shop.csv", "later.csv", metric="avg(churned = 'yes')"),
        "Written": result.predict("plants.csv", output="scored.csv"),
        "StoredRun": sd.runs("python.duckdb")[0],
    }
    lost = [
        f"{kind}.{name}"
        for kind, promised in PROMISED["attributes"].items()
        for name in promised.split()
        if not hasattr(objects[kind], name)
    ]
    assert lost == []


def objects_at(value, path):
    if isinstance(value, list):
        return [found for each in value for found in objects_at(each, path)]
    return objects_at(value[path[0]], path[1:]) if path else [value]


@pytest.mark.parametrize("case", PROMISED["output"])
def test_json_keys_and_csv_columns(outputs, case):
    promised, (document, heading) = PROMISED["output"][case], outputs[case]
    assert missing(promised["csv"], heading) == []
    assert missing(promised["keys"], document) == []
    for path, keys in promised.get("in", {}).items():
        found = objects_at(document, path.split("."))
        assert found, path
        assert missing(keys, {key for each in found for key in each}) == [], path


@pytest.mark.usefixtures("outputs")
def test_rule_tables():
    with duckdb.connect("rules.duckdb", read_only=True) as store:
        for table, columns in PROMISED["tables"].items():
            assert missing(columns, store.sql(f"FROM subdisc.{table}").columns) == [], table
