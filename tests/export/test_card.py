"""The model card says what the model holds, and no more."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linprog

import evenveil as ev
from evenveil.report.text.card_privacy import most_found

SAMPLES = Path(__file__).parents[1] / "samples"
CHAPTERS = ["Purpose", "Data", "Performance", "Fairness", "Privacy guarantee", "Limits"]
MODELS = ["cutoffs-2", "classes-2", "scorecard-2", "trained-1"]
MODELS += [f"models/private_fair_{name}" for name in ("classifier-1", "regressor-2")]
MODELS += [f"models/{name}-2" for name in ("fair_thresholds", "fair_k_means", "ucb")]


@pytest.mark.parametrize("name", MODELS)
def test_any_stored_model_has_a_card_with_its_own_guarantee(cli, tmp_path, name):
    path = SAMPLES / f"{name}.evenveil"
    assert cli("export", path, "--to", "card", "--out", "card.md").status == 0
    assert cli("export", path, "--to", "card", "--out", "card.html").status == 0
    card, said = (tmp_path / "card.md").read_text("utf-8"), cli("inspect", path, "--json").json
    assert [line[3:] for line in card.splitlines() if line.startswith("## ")] == CHAPTERS
    if promise := said["guarantee"]:
        assert f"ε = {promise['epsilon']:g}, δ = {promise['delta']:g}." in card
    else:
        assert "Not private." in card
        assert "ε =" not in card
    for group in (group for view in said.get("attributes", ()) for group in view["groups"]):
        assert f"| {' & '.join(group['group'])} |" in card
        assert (
            "selection_rate" not in group.get("rates", ())
            or f"{group['rates']['selection_rate']['value']:.1%}" in card
        )


def test_the_card_states_the_guarantee_and_an_attackers_best(tmp_path):
    ev.export_model(
        SAMPLES / "cutoffs-2.evenveil", tmp_path / "card.md", to="card", purpose="Car loans"
    )
    card = (tmp_path / "card.md").read_text("utf-8")
    best = math.ceil(100 * math.e**3 / (1 + math.e**3))
    for part in (
        "Car loans",
        "Unit of privacy | One row",
        "Trust model",
        "What is public",
        f"at most {best}%",
        "| 1.0% | 20.1% |",
    ):
        assert part in card


@pytest.mark.parametrize(("epsilon", "delta"), [(0.1, 0), (1, 1e-6), (3, 0.01), (8, 1e-5)])
@pytest.mark.parametrize("alarms", [0.001, 0.1, 0.6])
def test_the_attackers_bound_is_the_most_that_the_definition_allows(epsilon, delta, alarms):
    e = np.exp(epsilon)  # the four inequalities on a set of outcomes and on its complement
    limits = [
        e * alarms + delta,
        delta - alarms,
        e * (1 - alarms) + delta - 1,
        e + delta - 1 + alarms,
    ]
    most = linprog([-1], [[1], [-e], [-1], [e]], limits, bounds=(0, 1)).x[0]
    assert most_found(epsilon, delta, alarms) == pytest.approx(most)


def test_users_text_stays_text(tmp_path, browser):
    model, odd = ev.load(SAMPLES / "cutoffs-2.evenveil"), "<img src=x> | [a](b) **c**\n# d"
    model._state = replace(model._state, model=replace(model._state.model, target=odd))
    for name in ("card.html", "card.md"):
        ev.export_model(model, tmp_path / name, to="card", purpose=odd)
    browser.get((tmp_path / "card.html").as_uri())
    assert "<img src=x>" in browser.find_element("tag name", "h1").text
    assert [each.text for each in browser.find_elements("css selector", "h2, img")] == CHAPTERS
    assert r"\<img src=x\> \| \[a\](b) \*\*c\*\* \# d" in (tmp_path / "card.md").read_text("utf-8")
