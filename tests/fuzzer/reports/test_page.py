"""The HTML report, in a real browser."""

import json
import os
import shutil
from dataclasses import replace
from itertools import combinations, cycle
from xml.etree import ElementTree

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from fuzzer.cli import main
from fuzzer.reports.page import document
from fuzzer.reports.page.diagram import drawing
from fuzzer.reports.page.markup import coloured, tag
from fuzzer.store.store import Store, finding_folders
from generators.core.dtypes import STANDARD
from generators.graph import grammar
from generators.graph.operator import OPERATORS
from generators.graph.profile import usable
from tests.samples import hostile, marked, stored, swapped, unsigned_sign
from tests.support import ROOT, examples, profile_of

LONG_AGO = "2020-01-01T00:00:00+00:00"
RECORD = {
    "format": 1,
    "started": "2030-01-01T22:00:00+00:00",
    "seconds": 28800,
    "state": "unfinished",
    "tvm": "<b>0.27</b>",
    "ir": "relax",
    "seed": 7,
    "programs": 1200,
    "verdicts": 3400,
    "oracles": {"passes": [3000, 400, 5]},
    "operators": {"add": [9], "tan": [0]},
    "passes": {"FuseOps": [5, 4], "FoldConstant": [5, 0], "ToNonDataflow": [0, 0]},
    "targets": {"llvm": [8, 8], "metal": [3, 0]},
    "left_out": {"operators": {"outer": "this TVM lacks it"}},
}

# At least a thousand, and always some copies, whose hits differ.
MANY = max(1000, len(finding_folders(ROOT / "crashes")) + 20)


@pytest.fixture(scope="module")
def browser():
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    if not all(programs):
        stop = pytest.fail if os.environ.get("FUZZER_REQUIRE_ALL") else pytest.skip
        stop("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    out = tmp_path_factory.mktemp("résultats")
    # The least severe one was found long ago, was fixed, and has returned in the last campaign.
    findings = [replace(f, found=LONG_AGO) for f in (swapped(), unsigned_sign(), hostile())]
    stored(out, *findings[:2], marked(findings[2], "ignored"))
    (history := out / "crashes" / ".work" / "history").mkdir()
    record = {**RECORD, "findings": {unsigned_sign().id: [60, 2, 1], swapped().id: [9, 5, 0]}}
    (history / "2030.json").write_text(json.dumps(record))
    (history / "2031.json").write_text(json.dumps({**record, "format": 99}))
    assert main.main(["report", "--out", str(out)]) == 2
    return out / "report.html"


@pytest.fixture
def page(browser, report):
    browser.set_window_size(1200, 900)
    browser.get(report.as_uri())
    return browser


def texts(root, selector):
    return [element.text for element in root.find_elements(By.CSS_SELECTOR, selector)]


def unfold(page):
    page.execute_script("document.querySelectorAll('details').forEach(d => d.open = true)")


def test_the_most_harmful_come_first_and_the_new_are_marked(page):
    assert texts(page, "#findings td:nth-child(2), #findings td:nth-child(3)") == [
        *("open", "wrong-result"),
        *("new", "internal-error"),
    ]
    assert "format 99 is newer" in texts(page, "#unreadable")[0]
    assert len(texts(page, "#time circle")) == 3


def test_a_link_opens_the_finding_with_its_graph_values_ir_and_script(page):
    finding = page.find_element(By.ID, f"finding-{swapped().id}")
    assert not finding.is_displayed()
    page.find_element(By.PARTIAL_LINK_TEXT, "SwapSubtract gives wrong values").click()
    assert texts(finding, ".graph .first") == [
        "x0: int32[3]",
        "x1: int32[3]",
        "subtract",
        "return v0",
    ]
    assert texts(finding, ".values tbody tr") == ["[0] 4 -4", "[1] 0 0", "[2] 4 -4"]
    assert texts(finding, "mark") == ["-4", "-4"]
    (removed,), (added,) = texts(finding, ".removed"), texts(finding, ".added")
    assert "R.subtract(x0, x1)" in removed and "R.subtract(x1, x0)" in added
    finding.find_element(By.XPATH, ".//summary[contains(., 'repro.py')]").click()
    assert "assert_array_equal" in texts(finding, ".script")[0]


def test_it_says_what_was_and_was_not_reached(page):
    assert texts(page, ".reached li") == ["add 9", "FuseOps 4", "llvm 8"]
    assert texts(page, ".nearly li") == ["FoldConstant 5", "metal 3"]
    assert texts(page, ".missed li") == ["tan", "ToNonDataflow"]
    assert "<b>0.27</b>" in texts(page, ".campaign h3")[0]


def test_text_stays_text_and_nothing_is_fetched(page):
    unfold(page)
    assert "<script>" in texts(page, "#finding-hostile .message")[0]
    elsewhere = "a:not([href^='#']):not([href^='https://github.com/apache/tvm/issues'])"
    assert not texts(page, f"main script, img, {elsewhere}")
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert page.get_log("browser") == []


@pytest.fixture(scope="module")
def thousand(tmp_path_factory):
    """The shipped findings, and copies of them under other ids."""
    store = Store(ROOT)
    for at, finding in zip(range(MANY - len(store.findings)), cycle(list(store.findings.values()))):
        copy = replace(finding, id=f"copy-{at}", hits=10_000 + at)
        store.findings[copy.id] = store.reproducers[copy.id] = copy
        store.folders[copy.id] = store.folders[finding.id]
    (path := tmp_path_factory.mktemp("many") / "report.html").write_text(
        document.page(store, [], []), "utf-8"
    )
    return path


def test_a_thousand_findings_open_on_ten_and_can_be_searched_sorted_and_filtered(browser, thousand):
    def shown(key):
        rows = "[...document.querySelectorAll('#findings tr[data-rank]')]"
        return browser.execute_script(f"return {rows}.map(row => row.dataset.{key})")

    def click(selector):
        browser.find_element(By.CSS_SELECTOR, selector).click()

    browser.set_window_size(1366, 900)
    browser.get(thousand.as_uri())
    first = browser.find_elements(By.CSS_SELECTOR, "#first tbody tr")
    assert (
        len(first) == 10 and len({row.find_element(By.TAG_NAME, "a").text for row in first}) == 10
    )
    assert first[-1].rect["y"] + first[-1].rect["height"] < browser.execute_script(
        "return innerHeight"
    )
    assert texts(browser, "#count")[0].startswith(f"{MANY:,} findings")
    assert any(text.startswith("operator lowering: ") for text in texts(browser, ".component"))

    (search := browser.find_element(By.ID, "search")).send_keys("IGNORES _norm")
    assert all("ignores" in title and "_norm" in title for title in shown("title"))
    assert sum(title.startswith("nn.") for title in shown("title")) == 1
    click("[data-title^='nn.'] .more")
    assert {title.split()[0] for title in shown("title")} >= {"nn.layer_norm", "nn.group_norm"}
    search.send_keys(Keys.CONTROL, "a")
    search.send_keys(Keys.DELETE)

    for selector in ("#by-cause", "#by-component", "[data-sort=hits]"):
        click(selector)
    hits = list(map(int, shown("hits")))
    assert len(hits) == MANY and hits == sorted(hits, reverse=True)
    click("[data-facet=exposure] [value=default]")
    click("[data-facet=kind] [value=crash]")
    assert (set(shown("exposure")), set(shown("kind"))) == ({"default"}, {"crash"})
    assert browser.get_log("browser") == []


def test_it_fits_a_narrow_screen(page):
    page.set_window_size(400, 800)
    unfold(page)
    assert page.execute_script(
        "const e = document.documentElement; return e.scrollWidth <= e.clientWidth"
    )


def test_any_program_is_drawn_with_every_operand_and_no_overlap():
    names = tuple(name for name in OPERATORS if usable(name, "relax", STANDARD))
    programs = examples(grammar.programs(profile_of("relax", names, STANDARD)), 1)
    for _, program in zip(range(25), programs, strict=False):
        svg = ElementTree.fromstring(
            ElementTree.tostring(drawing(grammar.GraphGrammar("relax"), program))
        )
        operands = sum(len(call.args) for call in program.calls) + len(program.outputs)
        assert len(svg.findall(".//path[@class='arrow']")) == operands
        boxes = [[float(r.get(k)) for k in ("x", "y", "width", "height")] for r in svg.iter("rect")]
        for (x, y, w, h), (u, v, s, t) in combinations(boxes, 2):
            assert x + w <= u or u + s <= x or y + h <= v or v + t <= y


def test_an_empty_folder_gives_a_page_and_a_wrong_one_an_error(tmp_path, capsys):
    assert main.main(["report", "--out", str(tmp_path)]) == 2
    assert "no such folder" in capsys.readouterr().err
    (tmp_path / "crashes").mkdir()
    assert main.main(["report", "--out", str(tmp_path), "--html", str(tmp_path / "a/b.html")]) == 0
    assert "No findings." in (tmp_path / "a/b.html").read_text()


def test_code_is_coloured_by_its_syntax_and_keeps_its_text():
    code = "\nx = '# <b>'  # if\ny = '''a\nfor''' if %0 else $"
    lines = [tag("p", "", *parts) for parts in coloured(code)]
    assert ["".join(line.itertext()) for line in lines] == code.split("\n")
    styled = {
        css: "".join(span.text for line in lines for span in line if span.get("class") == css)
        for css in ("comment", "string", "keyword")
    }
    assert styled == {"comment": "# if", "string": "'# <b>''''afor'''", "keyword": "ifelse"}
