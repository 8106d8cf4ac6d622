"""What reports and notebook tables say, and the commands that write reports."""

import copy
import html
import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from support.cli import subdisc
from support.reports import KINDS, MONTH, MONTHS, TARGET, YES, customers, sample

import subdisc_sql as sd
from subdisc_sql.commands.mine import load_view
from subdisc_sql.model.messages import Message
from subdisc_sql.report.check_groups import in_calendar_order
from subdisc_sql.report.evaluation import EvaluationView
from subdisc_sql.report.html import report_html, without_folder, write_report

pytestmark = pytest.mark.usefixtures("without_the_chart_library")
TABLE_TAGS = {"table", "thead", "tbody", "tr", "th", "td"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SUBDISC_STORE", raising=False)


def words(page):
    """What a reader sees."""
    prose = re.sub(r"(?s)<(script|style).*?</\1>", "", page)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", prose)).split())


def test_the_finding_is_one_sentence():
    table, rule = customers(), sample("class").rules[0]
    base = (table[TARGET] == YES).mean()
    sentence = (
        f"{rule.positives / rule.size:.1%} have {TARGET} = {YES}, against {base:.1%} overall."
    )
    assert f"Where {rule.text}, {sentence}" in words(report_html(sample("class")))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("list", "the first rule that a row matches decides"),
        ("holdout", "On rows that mining never saw, the figure is"),
        ("holdout", "it still stands out, by more than chance explains"),
        ("weighted", "Rates and means are weighted by w."),
        ("move", "From before to after"),
        ("effect", "forest plot"),
        ("nothing", "No segment stands out from chance."),
        ("check", f"Rule 1 fails within at least one group of {MONTH}: {MONTHS[0]}."),
        ("check-numeric", "it uses a column that the data lacks"),
        ("evaluation", "beam against top-k"),
        ("evaluation", "coverage times its gain over the base rate"),
        ("evaluation-mixed", "Means over the data sets"),
        ("audit", "What to do Withhold"),
        ("audit", "fewer than 40 people is shown"),
        ("audit-safe", "No leak of"),
    ],
)
def test_each_kind_of_result_is_explained(kind, expected):
    assert expected in words(report_html(sample(kind)))


def test_a_warning_comes_before_the_rules_and_other_notes_after():
    table = customers()
    page = words(report_html(sd.mine(table.assign(copy=table[TARGET]), depth=1)))
    parts = ("all but equals the target", "Each rule describes", "The target is the last column")
    assert [page.count(part) for part in parts] == [1, 1, 1]
    assert sorted(parts, key=page.index) == list(parts)


def test_a_weighted_run_shows_weighted_rates():
    rule = sample("weighted").rules[0]
    weighted, plain = (f"{r:.1%}" for r in (rule.estimate.value, rule.confidence))
    assert weighted != plain
    assert f"{weighted} have" in words(report_html(sample("weighted")))


def test_the_headline_first_row_and_first_chart_are_about_the_rarer_class():
    run = sample("class").run
    commoner_first = sorted(run.rule_set.rules, key=lambda rule: rule.target_class == YES)
    assert commoner_first[0].target_class != YES
    rules = tuple(replace(rule, shared_rows=()) for rule in commoner_first)
    page = report_html(sd.Result(replace(run, rule_set=replace(run.rule_set, rules=rules))))
    first = next(rule for rule in rules if rule.target_class == YES)
    assert words(re.search(r"(?s)<h1.*?</h1>", page)[0]).startswith(f"Where {first.text},")
    assert words(re.search(r"(?s)<summary>.*?</summary>", page)[0]) == first.text
    assert f"{TARGET} = {YES}" in words(re.search("<figcaption>.*?</figcaption>", page)[0])


@pytest.mark.parametrize("kind", ["numeric", "ratio"])
def test_a_number_is_shown_as_its_difference_from_all_rows(kind):
    result = sample(kind)
    difference = result.rules[0].mean - result.run.rule_set.mean
    cell = re.search(r'data-label="Difference from all rows">([^<]*)', report_html(result))[1]
    assert cell.startswith("+") and float(cell) == pytest.approx(difference, rel=1e-3)


def test_a_report_that_is_passed_on_has_no_folder_and_no_flag(tmp_path):
    (folder := tmp_path / "sales in secret").mkdir()
    table = customers().set_axis(["plan", "fee", "month", "y"], axis="columns")
    table.insert(0, "copy", table["y"])
    table.to_csv(path := folder / "data.csv", index=False)
    result = sd.mine(path, depth=1, gamma=0.5, min_size=7)
    assert any("--ignore" in note for note in result.notes)
    nothing = sd.mine(path, ignore=["copy", "plan", "fee"])
    for each in (result, nothing, sd.check(path, run=result)):
        page = report_html(each)
        assert "data.csv" in page and "in secret" not in page and str(tmp_path) not in page
        assert not re.search(r"--[a-z]", words(page))


def test_a_move_between_two_files_names_both_without_their_folders(tmp_path):
    paths = [tmp_path / "sales and secrets" / "may.csv", tmp_path / "hidden" / "june.csv"]
    for path in paths:
        path.parent.mkdir()
        path.write_text(f"region,value,only_{path.stem}\nnorth,1,x\nsouth,2,y\n")
    page = words(report_html(sd.compare(*paths, metric="avg(value)")))
    assert "moved in may.csv, june.csv" in page and "which only may.csv has" in page
    assert not re.search("sales|secrets|hidden", page)


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("orders in postgresql://me:***@db.internal:5432/shop?sslrootcert=/a/b", "orders in shop"),
        ("orders in /home/me/shop.duckdb", "orders in shop.duckdb"),
        ("C:\\Users\\me\\a.csv", "a.csv"),
        ("exports/2024/", "2024/"),
        ("a DataFrame", "a DataFrame"),
    ],
)
def test_a_source_is_named_without_its_folder(source, shown):
    assert without_folder(source) == shown


@pytest.mark.parametrize("kind", ["class", "audit", "check", "evaluation"])
def test_a_page_has_each_notes_whole_fact_and_none_of_its_advice(kind, tmp_path):
    notes = (
        Message("The value (--none) is common; it counts.", "ADVICE on --null."),
        Message.warning("It is doubtful.", "ADVICE on --ignore."),
        Message.hint("ADVICE alone."),
    )
    result = copy.copy(sample(kind))
    if kind == "class":
        result = sd.Result(replace(result.run, notes=notes))
    elif kind == "evaluation":
        result.result = replace(result.result, notes=notes)
    else:
        result.notes = notes
    result.save(tmp_path / "store.duckdb")
    for page in map(report_html, (result, load_view(tmp_path / "store.duckdb"))):
        assert page.index("Warning: It is doubtful.") < page.index(notes[0].fact)
        assert "ADVICE" not in page


@pytest.mark.parametrize(
    "labels",
    [
        ["jan", "Feb", "SEPT", "december", None],
        ["Nov 2023", "Dec 2023", "Jan 2024"],
        ["Mon", "Tue", "Thurs", "Sun"],
        ["apr", "mars", "north"],
    ],
)
def test_months_and_weekdays_follow_the_calendar(labels):
    assert in_calendar_order(sorted(labels, key=lambda label: (not label, label))) == labels


def test_a_check_marks_the_periods_in_which_a_rule_failed():
    page = report_html(sample("check"))
    assert re.search(r'data-label="Fails in">([^<]*)', page)[1] == MONTHS[0]
    flagged = re.findall(r'class="record flagged".*?<td.*?>([^<]*)', page)
    assert set(flagged) == {MONTHS[0]}


@pytest.mark.parametrize(
    ("p_value", "sentence"),
    [(0.01, "that is more than noise"), (0.3, "that may be noise"), (None, "cannot tell")],
)
def test_an_evaluation_says_whether_a_difference_is_noise(p_value, sentence):
    result = sample("evaluation").result
    pairs = [replace(each, p_value=p_value, difference=-0.02) for each in result.comparisons]
    page = words(report_html(EvaluationView(replace(result, comparisons=pairs))))
    assert re.search(rf"beam scores 0\.020 below top-k: [^.]*{sentence}", page)


def test_the_page_of_a_leak_says_not_to_release_it_and_names_no_flag():
    audit = replace(sample("audit"), suggestion=None)
    assert any("do not release it as it is" in x and "--suggest" in x for x in audit.verdict)
    page = words(report_html(audit))
    assert "What to do Do not release it as it is." in page
    assert "--suggest" not in page and "subdisc protect" not in page


def test_an_audit_shows_no_rule_below_min_cell():
    table = re.search(r'(?s)id="rules".*?</table>', report_html(sample("audit")))[0]
    sizes = [int(size) for size in re.findall(r'data-label="Rows">(\d+)', table)]
    assert sizes and min(sizes) >= 40


def test_a_table_past_its_limit_says_so(monkeypatch):
    monkeypatch.setattr("subdisc_sql.report.html.MOST_ROWS", 100)
    assert "the first 100 of 2,000" in words(report_html(sample("thousands")))


@pytest.mark.parametrize("kind", KINDS)
def test_a_notebook_gets_only_our_own_tags(kind):
    tags = {each.tag for each in ElementTree.fromstring(sample(kind)._repr_html_()).iter()}
    assert tags <= {"div", "p", "strong", "small", "code"} | TABLE_TAGS


def test_a_notebook_table_lists_the_rules():
    rows = ElementTree.fromstring(sample("class")._repr_html_()).findall(".//tbody/tr")
    assert [row[1].text for row in rows] == [rule.text for rule in sample("class").rules]
    assert "And 1,970 more" in sample("thousands")._repr_html_()


def test_a_notebook_table_needs_no_extra():
    code = "import sys; sys.modules.update(altair=None, jinja2=None, markupsafe=None)\n"
    subprocess.run([sys.executable, "-c", code + "import subdisc_sql.report.mining"], check=True)


@pytest.mark.parametrize("kind", ["class", "fuzzy", "check", "evaluation", "audit"])
def test_a_stored_run_gives_the_same_report(tmp_path, kind):
    result = copy.copy(sample(kind))
    result.save("rules.duckdb", name="kept")
    assert subdisc("report", "--run", "kept", "--output", "kept.html").code == 0
    assert (tmp_path / "kept.html").read_text(encoding="utf-8") == report_html(result)


def test_mine_writes_the_report_that_is_the_default_later(tmp_path):
    customers().to_parquet("customers.parquet")
    assert subdisc("mine", "customers.parquet", "--depth", 1, "--report", "first.html").code == 0
    assert subdisc("check", "customers.parquet").code == 0
    assert subdisc("report", "--output", "second.html").code == 0
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "second.html").read_bytes()
    unknown = subdisc("report", "--run", "nope", "--output", "third.html")
    assert (unknown.code, "No run 'nope'" in unknown.err) == (2, True)


def test_a_report_never_replaces_data(tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n")
    outcome = subdisc("report", "--output", "data.csv")
    assert (outcome.code, "not an HTML file" in outcome.err) == (2, True)
    assert (tmp_path / "data.csv").read_text() == "a,b\n"


def test_bad_calls_get_one_line():
    with pytest.raises(sd.InputError, match=r"Cannot write absent/r\.html: No such file"):
        write_report(sample("nothing"), "absent/r.html")
    with pytest.raises(sd.InputError, match="Cannot report on a DataFrame"):
        write_report(customers(), "r.html")


@pytest.mark.parametrize("library", ["altair", "jinja2", "vl_convert"])
def test_a_missing_extra_is_named_before_any_work(monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    outcome = subdisc("mine", "absent.csv", "--report", "r.html")
    assert (outcome.code, "[report]" in outcome.err) == (2, True)
    with pytest.raises(sd.MissingExtraError):
        sample("class").plot()
