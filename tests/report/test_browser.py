"""The reports as a reader meets them, in headless Chromium."""

import os
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from support.reports import FEE, MONTHS, PLAN, TARGET, YES, sample

import subdisc_sql as sd
from subdisc_sql.columns import Kind
from subdisc_sql.model.conditions import Equals
from subdisc_sql.report.html import write_report

PHONE, DESKTOP = {"width": 375, "height": 740}, {"width": 1280, "height": 800}
CHARTS = {
    "class": {"roc", "overlap", "rules"},
    "numeric": {"means", "overlap", "rules"},
    "effect": {"forest"},
    "move": {"waterfall"},
    "fuzzy": {"roc", "overlap", "terms"},
    "check": {"drift"},
    "evaluation": {"methods", "roc"},
    "audit": {"columns"},
}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report. The test fails if the page logs anything, or asks for anything."""
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    page, path, complaints = context.new_page(), tmp_path / "report.html", []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    requests = set()
    page.on("request", lambda request: requests.add(request.url))

    def opened(kind, size=None, charts=()):
        """Drawing is dear, so the page has only the `charts` of these names, or with ... all."""
        view = (sample(kind) if isinstance(kind, str) else kind).view()
        figures = [each for each in view.figures() if charts is ... or each.name in charts]
        view.figures = lambda: figures
        write_report(view, path)
        if size:
            page.set_viewport_size(size)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield opened
    context.close()
    assert complaints == []
    assert {url for url in requests if not url.startswith(("blob:", "data:", "about:"))} == {
        path.as_uri()
    }


# What runs off the page or needs scrolling, chart text that is small, and labels that collide.
FAULTS = """() => {
  const boxes = (all) => [...all].map((each) => [each.textContent, each.getBoundingClientRect()]);
  const wide = boxes(document.querySelectorAll("table, svg, .tiles > div"))
    .filter(([, box]) => box.right > innerWidth + 1);
  const scrolled = [...document.querySelectorAll("html, .scroll")]
    .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => [each.className]);
  const small = boxes(document.querySelectorAll("svg text"))
    .filter(([text, box]) => text.trim() && box.height && box.height < 11);
  const colliding = [...document.querySelectorAll("figure")].flatMap((figure) => {
    const own = boxes(figure.querySelectorAll(".role-mark text"));
    return own.filter(([, a], at) => own.slice(at + 1).some(([, b]) =>
      a.left < b.right - 1 && b.left < a.right - 1 &&
      a.top < b.bottom - 2 && b.top < a.bottom - 2));
  });
  return [...wide, ...scrolled, ...small, ...colliding].map(([text]) => text.slice(0, 80));
}"""
REDRAWN = """async () => {
  const until = Date.now() + 30000;
  const isBehind = (each) => each.clientWidth < 0.9 * each.closest("figure").clientWidth - 30;
  while ([...document.querySelectorAll("figure svg")].some(isBehind)) {
    if (Date.now() > until) throw new Error("a chart kept its narrow width");
    await new Promise(requestAnimationFrame);
  }
}"""


def faults_at_both_widths(page):
    page.eval_on_selector_all("details", "all => all.forEach((each) => (each.open = true))")
    faults = page.evaluate(FAULTS)
    page.set_viewport_size(DESKTOP)
    # `wait_for_function` polls by evaluating text, which the page's security policy forbids.
    page.evaluate(REDRAWN)
    return faults + page.evaluate(FAULTS)


def column(page, heading):
    return page.locator(f'#rules .record > td[data-label="{heading}"]').all_text_contents()


@pytest.mark.parametrize("kind", [*CHARTS, "list", "nothing"])
def test_every_report_draws_fits_both_widths_and_keeps_text_as_text(visit, kind):
    page = visit(kind, PHONE, charts=...)
    marks = page.eval_on_selector_all(
        "figure",
        "all => all.map(f => [f.dataset.name, f.querySelectorAll('.role-mark > *').length])",
    )
    assert all(count for _, count in marks)
    assert {name.partition("-")[0] for name, _ in marks} >= CHARTS.get(kind, set())
    assert all(page.locator("figcaption").all_inner_texts())
    assert faults_at_both_widths(page) == []
    assert page.evaluate("window.hacked") is None
    assert page.locator("img, svg[onload], td b, th b").count() == 0
    assert TARGET in page.locator("body").inner_text()


def test_hostile_text_is_drawn_as_it_is(visit):
    page = visit("check", charts=["drift-1"])
    axis = page.locator('[data-name="drift-1"] .role-axis-label text').all_text_contents()
    assert {text.strip() for text in axis} >= {*MONTHS[:2], "<i>\\x1b\\u2028"}
    page = visit("audit", charts=["columns"])
    labels = page.locator('[data-name="columns"] svg').text_content()
    assert all(name.replace(" ", "") in labels.replace(" ", "") for name in (FEE, PLAN))


def test_a_tooltip_shows_text(visit):
    page = visit("holdout", charts=["roc-1"])
    page.locator('[data-name="roc-1"] .mark-symbol path').first.hover(force=True)
    expect(page.locator("#vg-tooltip-element")).to_contain_text(FEE)
    assert page.locator("#vg-tooltip-element img").count() == 0


def test_headings_sort_by_value(visit):
    page = visit("class")
    sizes = sorted(rule.size for rule in sample("class").rules if rule.target_class == YES)
    assert sorted(sizes, key=str) != sizes
    for expected in (sizes[::-1], sizes):
        page.get_by_role("button", name="Rows").first.click()
        assert column(page, "Rows")[: len(sizes)] == [str(size) for size in expected]


def with_rules(*conjunctions):
    run = sample("holdout").run
    first = replace(run.rule_set.rules[0], shared_rows=(), contributions=(), breakdown=())
    rules = tuple(
        replace(first, rank=rank, conditions=each, size=first.size + rank)
        for rank, each in enumerate(conjunctions, 1)
    )
    return sd.Result(replace(run, rule_set=replace(run.rule_set, rules=rules)))


def test_the_filter_matches_a_condition_as_a_phrase_also_after_back(visit):
    def equals(name, value):
        return Equals(name, Kind.TEXT, value)

    page = visit(
        with_rules(
            (equals("day", "3"), equals("job", "manager")),
            (equals("day", "30"),),
            (equals("weekday", "3"),),
            (equals("day", "1"), equals("job", "3")),
            (equals("day", "3"),),
        )
    )
    ranks, box = page.locator("#rules td.rank"), page.locator("#rules input")
    for typed, found in {
        **{"day": "12345", "DAY=3": "15", "day = 3 and job": "1", "job = man": "1"},
        **{"manager day": "1", "day = 4": "", "day = 3": "15"},
    }.items():
        box.fill(typed)
        assert "".join(ranks.all_text_contents()) == found, typed
    expect(page.locator("#rules output")).to_have_text("Showing 2 of 5")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("body[data-ready]")
    assert ranks.count() == {"day = 3": 2, "": 5}[box.input_value()]


def test_the_numbers_of_crowded_rules_do_not_cover_each_other(visit):
    crowded = with_rules(*((Equals("a", Kind.INTEGER, at),) for at in range(15)))
    page = visit(crowded, PHONE, charts=["roc-1"])
    assert page.locator('[data-name="roc-1"] .role-mark text').count() >= 6
    assert faults_at_both_widths(page) == []


@pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_the_keyboard_sorts_within_classes_and_opens_a_rule(visit, size):
    page = visit("class", size)

    def tab_to(selector):
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus-visible").count():
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to('th button:text-is("Rate")')
    page.keyboard.press("Enter")
    rules = sorted(sample("class").rules, key=lambda r: (r.target_class != YES, -r.confidence))
    assert page.locator("#rules td.rank").all_text_contents() == [str(r.rank) for r in rules]
    assert page.locator(".panel:visible").count() == 0
    tab_to("summary")
    page.keyboard.press("Space")
    shown = page.locator('.panel:visible td[data-label="Rows"]').all_text_contents()
    assert shown[: len(rules[0].breakdown)] == [str(each.size) for each in rules[0].breakdown] != []
    assert page.locator(".cut:visible").count() >= 1


def test_thousands_of_rules_sort_before_they_are_all_shown(visit):
    page = visit("thousands")
    page.get_by_role("button", name="Rows").first.click()
    assert column(page, "Rows") == [str(max(r.size for r in sample("thousands").rules))] * 25
    page.get_by_role("button", name="Show all 2,000").click()
    expect(page.locator("#rules tr.record")).to_have_count(2000)


def test_a_rules_sql_is_copied_exactly(visit):
    page = visit("holdout")
    page.locator("#rules summary").first.click(position={"x": 3, "y": 8})
    page.locator("#rules [data-copy]").first.click()
    expect(page.locator("#rules [data-copy]").first).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == sample("holdout").rules[0].predicate


def test_a_chart_saves_as_png_and_svg(visit):
    page = visit("holdout", charts=["rules"])
    saved = {}
    for suffix in ("png", "svg"):
        with page.expect_download() as download:
            page.locator(f'[data-name="rules"] [data-save="{suffix}"]').click()
        saved[download.value.suggested_filename] = download.value.path().read_bytes()
    assert saved["rules.png"].startswith(b"\x89PNG")
    assert "by rule" in "".join(ElementTree.fromstring(saved["rules.svg"]).itertext())


def test_print_drops_the_controls_and_fits_the_page(visit):
    page = visit("holdout", {"width": 690, "height": 1000}, charts=["rules"])
    page.emulate_media(media="print")
    assert page.locator("input:visible, [data-save]:visible, [data-copy]:visible").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 690


@pytest.fixture(scope="module")
def weekly_check():
    """The only rule names a number that is also a week, and fails in the last of 40 weeks."""
    place = np.arange(8000)
    frame = pd.DataFrame({"week": place // 200 + 1, "support_calls": place % 5})
    frame["left"] = (frame["support_calls"] > 3) != (place % 37 == 0)
    run = sd.measure(frame, rules=["support_calls > 3"], target="left", target_class="true")
    frame.loc[frame["week"] == 40, "left"] = frame["support_calls"] == 0
    return sd.check(frame, run=run, by="week")


def test_a_checks_periods_are_named_and_filtered_and_a_failure_is_never_folded_away(
    visit, weekly_check
):
    page = visit(weekly_check, charts=["drift-1"])
    assert "week 40" in map(str.strip, page.locator(".role-axis-label text").all_text_contents())
    periods = page.locator('#groups td[data-label="week"]')
    assert periods.all_text_contents()[-2:] == ["week 25", "week 40"]
    for typed, found in {"week 3": ["week 3"], "3": ["week 3"], "fails": ["week 40"]}.items():
        page.locator("#groups input").fill(typed)
        assert periods.all_text_contents() == found, typed


def test_no_condition_is_broken_on_a_narrow_page(visit, weekly_check):
    page = visit(weekly_check, PHONE, charts=["drift-1"])
    heights = page.eval_on_selector_all(
        ":is(figcaption, .group) .whole", "all => all.map((each) => each.offsetHeight)"
    )
    assert len(heights) >= 3 and max(heights) < 30
