"""The further findings of an audit as sentences and tables, for the terminal and the page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evenveil._base import Result, listing
from evenveil.report.text import words as w

_SHOWN = 8


@dataclass(frozen=True)
class Section:
    """What is not `on_terminal` is folded away on the page."""

    title: str
    text: str = ""
    head: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    on_terminal: bool = True


def of_attribute(attribute: Result, result: Result) -> Iterator[Section]:
    name, groups = w.title(attribute["columns"]), attribute["groups"]
    if "four_fifths" in attribute:
        yield Section("Four-fifths screen", _four_fifths(attribute["four_fifths"]))
    if not groups:
        return
    if "measures" in groups[0]:
        known = [key for key, apart in attribute["differences"].items() if _any(groups, key)]
        rows = [
            [w.title(g["group"]), *(w.figure_text(g["measures"][key]) for key in known)]
            for g in groups
        ]
        rows += [["Largest gap", *(w.figure_text(attribute["differences"][k]) for k in known)]]
        yield Section("Measures", "", [name, *(w.MEASURES.get(k, k) for k in known)], rows)
    if "versus" in groups[0]:
        yield from _rates(name, groups, result)
    if "conditional" in attribute:
        yield _conditional(attribute["conditional"])


def _any(groups: Sequence[Result], measure: str) -> bool:
    return any(group["measures"][measure]["value"] is not None for group in groups)


def _four_fifths(screen: Result) -> str:
    if screen["ratio"] is None:
        return str(screen["reason"])
    ratio = f"The lowest selection rate is {int(screen['ratio'] * 1000) / 1000:g} of the highest"
    flagged = f", so it flags {listing(map(w.title, screen['groups']), 5)}."
    doubt = "" if screen["clear"] else " With this many rows it could go either way."
    end = flagged if screen["flagged"] else ", so no group is flagged."
    return f"{ratio}{end}{doubt} Not legal advice."


def _rates(name: str, groups: Sequence[Result], result: Result) -> Iterator[Section]:
    rates = w.shown_rates(result)[:3]
    rows = [
        [w.title(group["group"]), *(_versus(group, group["versus"][rate]) for rate in rates)]
        for group in groups
    ]
    text = "The difference in points, and the ratio, with their 95% intervals."
    yield Section(
        "Against the reference", text, [name, *map(w.RATES.__getitem__, rates)], rows, False
    )
    if not result["target"]:
        return
    rates, scored = ["base_rate", "accuracy", "precision"], "auc" in groups[0]
    rows = [
        [
            w.title(group["group"]),
            *(w.rate_text(group["rates"][rate]) for rate in rates),
            *([w.figure_text(group["auc"], ".3f")] if scored else []),
        ]
        for group in groups
    ]
    head = [name, *map(w.RATES.__getitem__, rates), *["AUC"] * scored]
    yield Section("More rates", "", head, rows, False)


def _versus(group: Result, versus: Result) -> str:
    apart = versus["difference"]
    if group["group"] == versus["reference"]:
        return "reference"
    if apart["value"] is None:
        return "undefined"
    return f"{w.gap_text(apart)}\n× {w.figure_text(versus['ratio'], '.2f')}"


def _conditional(found: Result) -> Section:
    rows = [
        [w.title(s["stratum"]), f"{max(s['count'], 0):,.0f}", w.gap_text(s["gap"])]
        for s in found["strata"]
    ]
    adjusted = w.gap_text(found["adjusted_gap"])
    text = f"Were the groups spread alike over them, the gap would be {adjusted}."
    return Section("Parity within strata", text, [w.title(found["columns"]), "Rows", "Gap"], rows)


def of_table(result: Result) -> Iterator[Section]:
    yield from of_decisions(result)
    yield from of_data(result)
    yield from of_law(result)


def of_decisions(result: Result) -> Iterator[Section]:
    for key, title in (("thresholds", "Threshold"), ("classes", "Class")):
        if key in result:
            yield _each(result, key, title)
    if "benefit" in result:
        text = (
            "Each group's gain from unlabelled rows, as a share of its gain from all their labels."
        )
        rows = [[w.title(g["group"]), w.figure_text(g["benefit_ratio"])] for g in result["benefit"]]
        yield Section("Who gains from unlabelled data", text, ["Group", "Benefit ratio"], rows)
    if "subgroups" in result:
        yield _subgroups(result["subgroups"])
    if found := result.get("individual"):
        text = f"Over {listing(found['columns'])}: {_lipschitz(found['lipschitz'])}"
        if found["consistency"] is not None:
            text += f" Decisions agree with their neighbours' to {found['consistency']:.1%}."
        yield Section("Individual fairness", text)
    if "lipschitz" in (spatial := result.get("spatial", {})):
        yield Section("Spatial fairness", _lipschitz(spatial["lipschitz"]))
    if places := spatial.get("calibration"):
        text = (
            f"Within a region, mean scores miss the outcomes by {w.points(places['ence'])} points; "
            f"over all regions, by {w.points(places['overall_error'])}. The worst:"
        )
        rows = [
            [r["region"], f"{r['count']:,}", w.percent(r["score"]), w.rate_text(r["positive_rate"])]
            for r in places["regions"][:_SHOWN]
        ]
        head = [places["column"], "Rows", "Mean score", "Truly positive"]
        yield Section("Calibration by region", text, head, rows)
    for key, title in (("counterfactual", "Counterfactual fairness"), ("flip", "Attribute flip")):
        yield from (_switches(title, found) for found in result.get(key, ()))


def _each(result: Result, key: str, title: str) -> Section:
    notions = [name for name in result["judged"] if name in result[key][0]["judged"]]
    notions = notions or ["demographic_parity"]
    rows = [
        [
            part["label"] if key == "classes" else f"{part['threshold']:g}",
            w.title(attribute["columns"]),
            w.percent(part["overall"]["selection_rate"]["value"]),
            *(w.gap_text(attribute["gaps"][name]) for name in notions),
        ]
        for part in result[key]
        for attribute in part["attributes"]
    ]
    head = [title, "By", "Selected", *map(w.NOTIONS.__getitem__, notions)]
    return Section(f"Each {title.lower()}", "", head, rows)


def _subgroups(found: Result) -> Section:
    rows = [
        [
            ", ".join(map("{}: {}".format, worst["columns"], worst["group"])),
            f"{worst['count']:,}",
            w.rate_name(rate),
            f"{worst['rate']:.1%} against {worst['others']:.1%}",
            w.gap_text(worst["gap"]),
        ]
        for rate, ranked in found["worst"].items()
        for worst in ranked
        if worst["significant"]
    ]
    text = f"Allowing for all {found['comparisons']:,} comparisons, "
    text += "these fare worse than everyone else." if rows else "none clearly fares worse."
    return Section("Worst-treated subgroups", text, ["Subgroup", "Rows", "On", "Rate", "Gap"], rows)


def _lipschitz(found: Result) -> str:
    least = found["smallest_constant"]
    return (
        f"{found['share']:.2%} of {found['pairs']:,} {'sampled ' * found['sampled']}pairs get "
        f"outputs further apart than {found['constant']:g} times their distance, which touches "
        f"{found['people']:.1%} of people. "
    ) + (f"A constant of {least:.3g} would hold." if least is not None else "No constant holds.")


def _switches(title: str, found: Result) -> Section:
    also = f", and with it {listing(found['effects'])}," if found["effects"] else " alone"
    text = (
        f"Changing {found['column']!r}{also} changes the decision for "
        f"{w.rate_text(found['changed'])} of people."
    )
    rows = [
        [s["from"], s["to"], w.rate_text(s["changed"]), f"{100 * s['mean_change']:+.1f} points"]
        for s in found["switches"]
    ]
    return Section(title, text, ["From", "To", "Changed", "Selection"], rows)


def of_data(result: Result) -> Iterator[Section]:
    found = result["diagnosis"]
    if rows := [[w.title(b["columns"]), w.gap_text(b["gap"])] for b in found["base_rates"]]:
        text = "Where true outcomes differ between groups, no useful model meets every notion."
        yield Section("Base rates", text, ["By", "Largest gap in true outcomes"], rows, False)
    for column in found["representation"]:
        rows = [
            [
                w.title(group["group"]),
                w.rate_text(group["share"]),
                w.percent(group["expected"]),
                f"{group['finding']}-represented" if group["finding"] else "",
            ]
            for group in column["groups"]
        ]
        head = [w.title(column["columns"]), "Share of rows", "Expected", ""]
        yield Section("Representation", "", head, rows)
    if "proxies" in found:
        rows = [
            [p["column"], p["of"], f"{p['association']:.2f}"] for p in _flagged(found["proxies"])
        ]
        text = "These columns give a group away." if rows else "No one column gives a group away."
        yield Section("Proxies", text, ["Column", "Stands in for", "Cramér's V"], rows)
        rows = [
            [m["column"], m["by"], w.gap_text(m["gap"])] for m in _flagged(found["missingness"])
        ]
        text = f"{'These are' if rows else 'No column is clearly'} blank more often in some groups."
        yield Section("Blanks", text, ["Column", "By", "Gap"], rows)
    if "shift" in found:
        rows = [
            [c["column"], w.percent(c["distance"]), _most_changed(c["most_changed"])]
            for c in _flagged(found["shift"])
        ]
        text = f"{'These differ' if rows else 'No column differs much'} from the training rows."
        yield Section("Shift", text, ["Column", "Rows that moved", "Most changed"], rows)


def _flagged(found: Sequence[Result]) -> list[Result]:
    return [entry for entry in found if entry["flagged"]]


def _most_changed(most: Result) -> str:
    return f"{most['value']}: {most['training_share']:.1%} to {most['share']:.1%}"


def of_law(result: Result) -> Iterator[Section]:
    law = result["law"]
    if rows := [[c["column"], c["basis"], ", ".join(c["areas"])] for c in law["protected_columns"]]:
        text = "Going by their names, US federal law protects what these columns hold."
        yield Section("Protected attributes", text, ["Column", "Basis", "In"], rows, False)
    for table in law.get("local_law_144", ()):
        categories = table["categories"]
        kinds = [kind for kind in ("selection", "scoring") if categories and kind in categories[0]]
        head = [w.title(table["columns"]), "Applicants"]
        head += [name for kind in kinds for name in (f"{kind.title()} rate", "Impact ratio")]
        rows = [
            [
                w.title(category["group"]) + " *" * category["under_2_percent"],
                f"{category['count']:,}",
                *(cell for kind in kinds for cell in _impact(category[kind])),
            ]
            for category in categories
        ]
        text = f"Left out as unknown: {table['unknown']:,}."
        if any(category["under_2_percent"] for category in categories):
            text += " * Under 2% of the data: may be left out of the ratios, with a justification."
        yield Section("Local Law 144", text, head, rows)


def _impact(measure: Result) -> tuple[str, str]:
    ratio = measure["impact_ratio"]
    return w.percent(measure["rate"]), "undefined" if ratio is None else f"{ratio:.3f}"
