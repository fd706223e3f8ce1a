"""The model report, in a real browser."""

import polars as pl
import pytest

import evenveil as ev
from tests.people import applicants

MARKUP = "<img src=x onerror=document.title=1>&amp;</td>"


@pytest.fixture(scope="module")
def report():
    marked = pl.col("job", "sex").replace({"nurse": MARKUP, "male": MARKUP})
    people = applicants(12_000).with_columns(marked).rename({"age": "<b>age</b>"})
    model = ev.PrivateFairClassifier(2.0)
    return ev.inspect(model.fit(people.drop("repaid"), people["repaid"], sensitive_features="sex"))


@pytest.fixture
def page(browser, report, tmp_path):
    report.to_html(tmp_path / "report.html")
    browser.set_window_size(1100, 900)
    browser.get((tmp_path / "report.html").as_uri())
    return browser


def find(page, selector):
    return page.find_elements("css selector", selector)


def test_the_page_states_what_the_json_holds(page, report):
    result, text = report.to_dict(), find(page, "main")[0].text
    assert find(page, "#verdict .big")[0].text.lower() == result["verdict"]
    assert "ε = 2" in text
    assert "Group-aware" in find(page, "#kind")[0].text
    assert text.count("not enforced") == 2
    for step in result["guarantee"]["steps"]:
        assert step["name"] in find(page, "#privacy")[0].text
    for group in result["attributes"][0]["groups"]:
        assert f"{group['rates']['selection_rate']['value']:.1%}" in text
    assert len(find(page, "#scorecard details")) == len(result["scorecard"]["terms"])
    assert "randomised" in find(page, "#randomised")[0].text


def test_the_frontier_is_drawn_in_the_order_of_its_points(page, report):
    points = report.to_dict()["frontier"]["points"]
    dots = [dot.rect for dot in find(page, "#frontier circle:not(.chosen)")]
    assert len(dots) == len(points) > 3
    assert dots[0]["x"] < dots[-1]["x"]
    assert dots[0]["y"] > dots[-1]["y"]  # a wider gap buys accuracy


def test_users_text_stays_text_and_nothing_is_fetched(page):
    assert not find(page, "img, script, b, link, [src], [href]")
    assert MARKUP in find(page, "#fairness")[0].text
    assert "<b>age</b>" in find(page, "#columns")[0].text
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0


@pytest.mark.parametrize("width", [500, 1100])
def test_nothing_spills_off_the_side(page, width):
    page.set_window_size(width, 900)
    spill = "const e = document.documentElement; return e.scrollWidth - e.clientWidth"
    assert page.execute_script(spill) <= 0
