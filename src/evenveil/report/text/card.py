"""What a validator needs to know of a model, in the order of Mitchell et al. (2019)."""

from collections.abc import Iterator

from evenveil._base import Result
from evenveil.report.text import card_privacy, headline, performance
from evenveil.report.text import words as w
from evenveil.report.text.findings import Section

_NO_PURPOSE = "Its owner has stated none. Ask for one: a model is sound only for a given use."
_NO_FIGURES = "The model holds no such figures. Measure them on held-out rows with evenveil audit."
_LIMITS = (
    "The figures describe the training rows. New people can differ, so audit the model on them.",
    "Fairness is judged only for the sensitive columns and the notions that this card names. "
    "Levelling one notion can widen another.",
    "The model learned the labels as they were recorded, with any bias that went into them.",
    "It shows no cause and effect, and a verdict is a statistical statement, not legal advice.",
)


def heading(result: Result) -> str:
    if not result["target"]:
        return "A fitted model"
    positive = result["positive"]
    return f"Predicting {result['target']}" + ("" if positive is None else f" = {positive}")


def chapters(result: Result) -> dict[str, list[Section]]:
    measured = "attributes" in result
    unknown = [Section("Not measured", _NO_FIGURES)]
    return {
        "Purpose": [*_purpose(result)],
        "Data": [*_data(result)],
        "Performance": [*_performance(result)] if measured else unknown,
        "Fairness": [*_fairness(result)] if measured else unknown,
        "Privacy guarantee": [*card_privacy.sections(result)],
        "Limits": [*_limits(result)],
    }


def _purpose(result: Result) -> Iterator[Section]:
    yield Section("Intended use", result["purpose"] or _NO_PURPOSE)
    if "columns" not in result:
        yield Section("The model", w.method_line(result) or result["steps"][-1]["class"])
        return
    target, task = result["target"], result.get("task")
    gives = (
        f"an amount for {target}"
        if task == "regression"
        else f"one of the classes of {target}: {', '.join(result['labels'])}"
        if task == "classes"
        else f"a score for the chance that {target} is {result['positive']}, and a decision"
    )
    text = f"A scorecard adds up points for each column, and gives {gives}."
    yield Section("The model", f"{text} {w.kind_line(result)}")
    if "rules" in result:
        others = "Everyone" if result["group_blind"] else "Anyone else"
        rows = [[w.title(rule["group"] or [others]), rule["text"]] for rule in result["rules"]]
        drawn = result["randomised_share"]
        text = f"A draw makes {w.percent(drawn)} of decisions." if drawn else ""
        yield Section("The decision rule", text, ["For", "The decision is"], rows)


def _data(result: Result) -> Iterator[Section]:
    if "rows" in result:
        said = [f"Training counted {w.count_text(result['rows'], result)} rows."]
        said += [w.population_line(result)]
        said += [f"Rows were weighted by {result['weight']}."] if result.get("weight") else []
        yield Section("Training rows", " ".join(filter(None, said)))
    if "columns" not in result:
        roles = {"Feature": result["features"], "Sensitive": result["sensitive"]}
        rows = [[name, role] for role, names in roles.items() for name in names]
        yield Section("Columns", "", ["Column", "Role"], rows)
        return
    rows = [
        [column["name"], column["type"], w.column_line(column) + _trend(column["name"], result)]
        for column in result["columns"]
    ]
    yield Section("Columns that get points", "", ["Column", "Type", "How it is read"], rows)


def _trend(name: str, result: Result) -> str:
    never = {"up": "falls", "down": "rises"}.get(result["monotone"].get(name))
    return f" The score never {never} as it grows." if never else ""


def _performance(result: Result) -> Iterator[Section]:
    source = "noisy counts" if w.is_noisy(result) else "counts"
    said = [f"Estimated from {source} of the training rows. Brackets hold 95% intervals."]
    said += [performance.lead(result)] if "performance" in result else []
    yield Section("Overall", " ".join([*said, w.performance_line(result)]))
    if "columns" in result:
        shown = performance.sections(result)
        yield from (section for section in shown if "Command" not in section.head)


def _fairness(result: Result) -> Iterator[Section]:
    verdict = f"{headline.title(result)}: {result['verdict']}"
    yield Section(verdict, " ".join(headline.lines(result)))
    rates = w.shown_rates(result)
    for attribute in result["attributes"]:
        name = w.title(attribute["columns"])
        rows = [
            [
                w.title(group["group"]),
                w.count_text(group["count"], result),
                *(w.rate_text(group["rates"][rate]) for rate in rates),
            ]
            for group in attribute["groups"]
        ]
        outside = " ".join(w.outside_lines(attribute, result))
        yield Section(f"By {name}", outside, [name, "Rows", *map(w.RATES.__getitem__, rates)], rows)
        gaps = ((notion, attribute["gaps"][notion]) for notion in w.shown_notions(result))
        rows = [
            [
                w.NOTIONS[notion],
                w.gap_text(gap),
                "yes" if notion in result["judged"] else "no",
                headline.status(notion, gap, result),
            ]
            for notion, gap in gaps
        ]
        yield Section(f"Gaps by {name}", "", ["Notion", "Largest gap", "Judged", "Result"], rows)


def _limits(result: Result) -> Iterator[Section]:
    own = [*(performance.cautions(result) if "columns" in result else ()), *result["notes"]]
    if own:
        yield Section("Of this model", " ".join(own))
    yield Section("Of any such model", " ".join(_LIMITS))
