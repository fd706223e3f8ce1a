"""The result of an attack as sentences and tables, for the terminal and the page."""

from collections.abc import Iterator

from evenveil._base import Result
from evenveil.privacy.accounting.gdp import attacker_accuracy
from evenveil.report.text import words as w
from evenveil.report.text.findings import Section

_ATTACKS = {
    "loss_threshold": (
        "Loss thresholds",
        "Rows on which the model errs little are called members.",
    ),
    "likelihood_ratio": (
        "Likelihood ratio",
        "Each row is compared with how copies of the model "
        "treat it when it is in their training data, and when it is not.",
    ),
}
_EQUAL = {
    "pass": "The groups are equally protected",
    "fail": "The groups are not equally protected",
    "inconclusive": "The rows cannot show whether the groups are equally protected",
}


def verdict_line(result: Result) -> str:
    limit = f"{100 * result['max_advantage']:g} points"
    return {
        "pass": f"These attacks gain at most {limit} on guessing who was in the training data. A "
        "stronger one might do better: only an ε bounds them all.",
        "fail": "With 95% confidence, the model gives away who was in its training data.",
        "inconclusive": f"The rows cannot show whether an attack gains more than {limit} on "
        "guessing. This is not a pass.",
    }[result["verdict"]]


def best_accuracy(result: Result) -> float | None:
    found = (attack["overall"]["accuracy"]["value"] for attack in result["membership"])
    return max((value for value in found if value is not None), default=None)


def promise_line(result: Result) -> str:
    promise = result["model_guarantee"]
    if promise is None or not promise["neighbours"].startswith("add or remove"):
        return "No ε is known to limit what a better attack could learn."
    most = attacker_accuracy(promise["epsilon"], promise["delta"])
    if most > 0.99:
        return f"The model claims ε = {promise['epsilon']:g}, which rules out almost nothing."
    return (
        f"The model claims ε = {promise['epsilon']:g}, so no attack is right more than "
        f"{int(most * 100) + 1}% of the time."
    )


def membership(result: Result) -> Iterator[Section]:
    for attack in result["membership"]:
        title, how = _ATTACKS[attack["attack"]]
        rows, lines = [_row("Everyone", attack["overall"])], [how]
        for attribute in attack["attributes"]:
            rows += [
                _row(w.title(group["group"]) + " (exposed)" * group["exposed"], group)
                for group in attribute["groups"]
                if group["members"]
            ]
            gap, name = attribute["gap"], w.title(attribute["columns"])
            equal = _EQUAL[gap["verdict"]].lower()
            lines.append(f"By {name}: {equal}; the gap in advantage is {w.gap_text(gap)}.")
        head = ["Group", "Right (50% is chance)", "AUC", "Found at 1% false", "At 0.1% false"]
        yield Section(title, " ".join(lines), head, rows)


def _row(name: str, found: Result) -> list[str]:
    low_rates = map(w.rate_text, found["true_positive_rate_at"].values())
    return [name, w.rate_text(found["accuracy"]), w.figure_text(found["auc"], ".2f"), *low_rates]


def others(result: Result) -> Iterator[Section]:
    rows = [
        [w.title(a["columns"]), a["from"], w.rate_text(a["accuracy"]), w.percent(a["chance"])]
        for a in result["attribute_inference"]
    ]
    text = "How often an output gives away its person's group. No ε prevents this."
    yield Section("Attribute inference", text, ["Group by", "From", "Right", "Chance"], rows)
    if found := result["canaries"]:
        bound = int(found["epsilon_lower_bound"] * 100) / 100
        text = (
            f"Of {found['canaries']:,} made-up rows, a random half joined a copy's training data. "
            f"{found['correct']:,} of {found['guesses']:,} guesses about them were right. "
        )
        if bound:
            text += f"With {found['confidence']:.0%} confidence, ε is at least {bound:g} "
            text += f"at δ = {found['delta']:g}."
        else:
            text += f"At {found['confidence']:.0%} confidence that shows no ε above 0."
        yield Section("Canaries", text)
