"""The files of SPSS, Stata and SAS."""

import gzip
import shutil
import sys
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
from support.reading import load, written

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError

SAS = Path(__file__).with_name("sas")
SURVEY = [
    ("man", "North", 1.234, date(2024, 1, 1)),
    ("woman", "South", None, date(2024, 2, 1)),
    (None, "North", 2, date(1960, 1, 1)),
    ("woman", "W", 3, date(1959, 12, 1)),
]
WRITERS = {
    "sav": pyreadstat.write_sav,
    "dta": pyreadstat.write_dta,
    "por": pyreadstat.write_por,
    "xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_replace_codes_unless_most_codes_have_none(tmp_path, suffix):
    frame = pd.DataFrame({"sex": [1, 2, 1, 2], "age": [31, 99, 45, 50], "pay": [1.234, None, 2, 3]})
    frame = frame.assign(zip=["007", "8", "", "9"], day=[date(2024, 1, 2)] * 4)
    labels = {"sex": {1: "man", 2: "woman"}, "age": {99: "refused"}}
    path = tmp_path / f"survey.{suffix}"
    WRITERS[suffix](frame, path, variable_value_labels=labels)
    assert load(path, null="99").rows[:2] == [
        ("man", 31, 1.234, "007", date(2024, 1, 2)),
        ("woman", None, None, "8", date(2024, 1, 2)),
    ]
    assert "Kept the codes of 'age'" in load(path).notes
    as_a_run_had_them = load(path, {"sex": Kind.INTEGER, "age": Kind.TEXT})
    assert as_a_run_had_them.rows[1][:2] == (2, "refused")


@pytest.mark.parametrize("catalog", ["formats.sas7bcat", "SURVEY.SAS7BCAT"])
def test_sas_labels_come_from_the_catalog_beside_the_file(tmp_path, catalog):
    packed = gzip.compress((SAS / "survey.sas7bdat").read_bytes())
    shutil.copy(SAS / "formats.sas7bcat", tmp_path / catalog)
    loaded = load(written(tmp_path, packed, "survey.sas7bdat.gz"))
    assert loaded.rows == SURVEY
    assert loaded.notes == "Read the value labels of 'sex', 'area'."


def test_without_a_readable_catalog_the_codes_stay_and_a_note_says_why(tmp_path):
    written(tmp_path, "no catalog", "formats.sas7bcat")
    loaded = load(shutil.copy(SAS / "survey.sas7bdat", tmp_path))
    assert loaded.values("sex") == [1, 2, None, 2]
    assert "formats.sas7bcat cannot be read" in loaded.notes
    assert "no value labels for 'sex', 'area'." in loaded.notes


# 2 January 2024 is day 23,377 since 1960, and day 161,152 of SPSS's calendar.
DAY, NOON = date(2024, 1, 2), datetime(2024, 1, 2, 12)
SPSS = {
    "MOYR8": (161_152 * 86_400, DAY),
    "DATETIME20": (161_152.5 * 86_400, NOON),
    "TIME8": (3600, time(1)),
    "DTIME11": (90_000, timedelta(hours=25)),
}
FORMATS = {
    "sav": SPSS,
    "por": SPSS,
    "dta": {
        "%tdMon_dd": (23_377, DAY),
        "%tcCCYY.NN.DD_HH:MM": (23_377.5 * 86_400_000, NOON),
        "%tcHH:MM": (23_377.5 * 86_400_000, time(12)),
        "%tw": (64 * 52 + 1, date(2024, 1, 8)),
        "%tm": (-1, date(1959, 12, 1)),
        "%tq": (64 * 4 + 1, date(2024, 4, 1)),
        "%th": (1, date(1960, 7, 1)),
    },
    "xpt": {
        "WORDDATE18.": (23_377, DAY),
        "DTDATE9.": (23_377.5 * 86_400, NOON),
        "TIME8.": (90_000, timedelta(hours=25)),
        "BEST12.": (23_377, 23_377),
    },
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_display_format_makes_a_number_a_date_or_time(tmp_path, suffix):
    names = {f"V{at}": form for at, form in enumerate(FORMATS[suffix])}
    numbers, expected = zip(*FORMATS[suffix].values(), strict=True)
    path = tmp_path / f"dates.{suffix}"
    # Fewer different times would be read as labels.
    rows = [[number + 1000 * at for number in numbers] for at in range(13)]
    WRITERS[suffix](pd.DataFrame(rows, columns=[*names], dtype=float), path, variable_format=names)
    package = {"dta": "stata", "xpt": "sas"}.get(suffix, "spss")
    assert load(path, file_format=package).rows[0] == expected


def test_codes_that_share_a_label_stay_apart(tmp_path):
    labels = {
        "agree": {1: "never", 2: "..", 3: "..", 4: "..", 5: "always"},
        "pain": {1: "none", 2: "2", 3: "3", 4: "4", 5: "worst"},
        "job": {1: "cook", 2: "nurse", 3: "clerk", 4: "Other", 5: "other "},
    }
    frame = pd.DataFrame(dict.fromkeys(labels, range(1, 6)))
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels)
    loaded = load(tmp_path / "a.sav")
    assert loaded.values("agree") == loaded.values("pain") == [1, 2, 3, 4, 5]
    assert loaded.values("job") == ["cook", "nurse", "clerk", "Other (4)", "other (5)"]


@pytest.mark.parametrize("version", [5, 8])
def test_one_member_of_a_transport_file_must_be_chosen(tmp_path, version):
    members = {"DM": {"AGE": [31, 45, 50]}, "AE": {"TERM": ["rash"], "DAY": [2]}}
    parts = []
    for name, columns in members.items():
        options = {"table_name": name, "file_format_version": version}
        pyreadstat.write_xport(pd.DataFrame(columns), tmp_path / "one.xpt", **options)
        parts.append((tmp_path / "one.xpt").read_bytes())
    # The library's own header is three records of 80 bytes.
    path = written(tmp_path, parts[0] + parts[1][240:], "both.xpt")
    with pytest.raises(InputError, match=r"2 tables .* 'DM', 'AE'\. Choose one with --table"):
        load(path)
    assert load(path, table="DM").rows == [(31,), (45,), (50,)]
    assert load(path, table="ae").rows == [("rash", 2)]


def test_a_32_bit_float_keeps_its_short_digits(tmp_path):
    pd.DataFrame({"dose": [0.7]}, dtype="float32").to_stata(tmp_path / "a.dta", write_index=False)
    assert load(tmp_path / "a.dta").rows == [(0.7,)]


def test_a_pyreadstat_that_miscounts_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pyreadstat.__version__", "1.2.9")
    monkeypatch.delitem(sys.modules, "subdisc_sql.sources.readers.stat_packages", raising=False)
    with pytest.raises(InputError, match=r"pyreadstat 1\.3\.6 or later"):
        load(written(tmp_path, "", "a.sas7bdat"))


def test_statistics_files_ask_for_their_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    monkeypatch.delitem(sys.modules, "subdisc_sql.sources.readers.stat_packages", raising=False)
    with pytest.raises(InputError, match=r"subdisc-sql\[stat\]"):
        load(written(tmp_path, "", "a.sav"))
