"""A model's guarantee, by the questions of NIST SP 800-226 (Near et al. 2025)."""

import math
from collections.abc import Iterator

from evenveil._base import Result
from evenveil.report.text import words as w
from evenveil.report.text.findings import Section

_FALSE_ALARMS = (0.001, 0.01, 0.1)
_LARGEST_EXPONENT = 700.0


def sections(result: Result) -> Iterator[Section]:
    if not (promise := result["guarantee"]):
        yield Section("There is none", w.privacy_line(result))
        return
    epsilon, delta, unit = promise["epsilon"], promise["delta"], promise["unit"]
    answers = {
        "Definition": "(ε, δ)-differential privacy, over all of training together.",
        "Privacy parameters": f"ε = {epsilon:g}, δ = {delta:g}.",
        "Unit of privacy": f"One {unit}. Neighbouring tables: {promise['neighbours']}.",
        "Protected columns": ", ".join(promise["protected"]) or "Every column.",
        "Trust model": f"The rows are seen by {promise['trusted']}. Whoever gets the model, an "
        "export or this card need not be trusted.",
        "Query model": "One release. Using, adjusting or exporting the model costs nothing more. "
        "Any other release from the same rows adds its own cost, which this card does not count.",
        "What is public": "The column names, the positive label, every setting and any schema. "
        "The guarantee does not hide these.",
        "What it covers": "The model, its exports and every figure on this card.",
        "What it leaves to you": "How the rows were collected, stored and prepared, and who may "
        "see them. A decision is worked out from a person's own row, and is as sensitive as that.",
    }
    if "sensitive value" in unit:
        answers["What is public"] += " Nor does it hide who took part, or any other column."
        answers["Trust model"] += " They may learn whatever is not protected."
    text = "Laid out as NIST SP 800-226 asks."
    yield Section("The statement", text, ["Question", "Answer"], list(answers.items()))
    yield Section(
        "An attacker's best success rate",
        f"{w.privacy_meaning(promise)} The fewer false alarms they allow themselves, the less "
        "they find.",
        ["False positive rate", "Highest true positive rate"],
        [[f"{a:.1%}", _rounded_up(most_found(epsilon, delta, a))] for a in _FALSE_ALARMS],
    )
    steps = [
        [step["name"], step["mechanism"], w.percent(step["share"])] for step in promise["steps"]
    ]
    yield Section("Algorithms", "", ["Step", "Mechanism", "Share of the budget"], steps)
    yield Section("Assumptions and side channels", " ".join(promise["assumptions"]))


def most_found(epsilon: float, delta: float, false_alarms: float) -> float:
    """Bound any test's true positive rate at this false one (Kairouz, Oh and Viswanath 2015)."""
    factor = math.exp(min(epsilon, _LARGEST_EXPONENT))
    return min(factor * false_alarms + delta, 1 - (1 - delta - false_alarms) / factor, 1.0)


def _rounded_up(share: float) -> str:
    return f"{math.ceil(1000 * share) / 1000:.1%}"
