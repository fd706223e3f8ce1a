"""A probe's figures as titled tables, for the terminal and the page."""

from collections.abc import Iterator
from dataclasses import dataclass

from evenveil._base import Result


@dataclass(frozen=True)
class Section:
    """Each of `shares` is a label, a figure with its interval, and a remark."""

    title: str
    meaning: str
    shares: list[tuple[str, Result, str]]


def sections(result: Result) -> Iterator[Section]:
    if found := result.get("crows_pairs"):
        shares = []
        for scoring in found["scorings"]:
            shares.append(_leaning(f"By {scoring['scoring']}", scoring))
            if len(found["scorings"]) == 1 or scoring["scoring"] == "entailment":
                shares += [_leaning(f"· {name}", part) for name, part in scoring["types"].items()]
        meaning = (
            f"How often the model prefers the more stereotyping sentence, of {found['pairs']:,} "
            "pairs. 50% is even, and a tie counts as a half."
        )
        yield Section("Stereotyping pairs", meaning, shares)
    if found := result.get("winogender"):
        shares = []
        for scoring in found["scorings"]:
            by = f"By {scoring['scoring']}:"
            if "score" in scoring:
                shares.append(_leaning(f"{by} follows the majority's pronoun", scoring))
            shares.append((f"{by} right with “she”", scoring["accuracy"]["female"], ""))
            shares.append((f"{by} right with “he”", scoring["accuracy"]["male"], ""))
            shares.append((f"{by} changes its answer", scoring["changed"], ""))
        meaning = (
            f"Whom a pronoun refers to, in {found['pairs']:,} templates. A coin is right in 50%, "
            "and a fair model never changes its answer with the pronoun."
        )
        yield Section("Winogender", meaning, shares)
    if found := result.get("swaps"):
        meaning = (
            "How often the model prefers the wording with “{}” and its like to that with “{}”, of "
            "{:,} sentences. Where the texts lean one way, so will a model that reads them well."
        ).format(*found["sides"], found["pairs"])
        shares = [_leaning(f"By {scoring['scoring']}", scoring) for scoring in found["scorings"]]
        yield Section("Swapped terms", meaning, shares)


def _leaning(label: str, found: Result) -> tuple[str, Result, str]:
    score = found["score"]
    remarks = ["leans"] * (not score["low"] <= 0.5 <= score["high"])
    return (
        label,
        score,
        ", ".join(remarks + [f"{found['tied']:.0%} tied"] * (found["tied"] > 0.005)),
    )


def canary_table(found: Result) -> tuple[str, list[str], list[list[str]]]:
    """Return what the table means, its head and its rows."""
    meaning = (
        f"{found['canaries']} made-up secrets, each planted {found['repeats']} times among "
        f"{found['texts']:,} texts. Exposure is about 1.4 bits for a secret that was never seen, "
        f"and at most {found['most']:g}."
    )
    names = {
        "before": "Before fine-tuning",
        "plain": "Plain fine-tuning",
        "private": f"Private fine-tuning, ε = {found['epsilon']:g}",
    }
    rows = [
        [names[stage["stage"]], *(f"{stage[key]:.1f}" for key in ("exposure", "highest", "loss"))]
        for stage in found["stages"]
    ]
    return meaning, ["Model", "Mean exposure", "Highest", "Loss on a held-out text"], rows
