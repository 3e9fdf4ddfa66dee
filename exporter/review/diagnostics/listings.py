"""The diagnostics' frames as rows and columns, for the report and the terminal."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import polars as pl

from exporter.analysis.plans import listed
from exporter.review.listings import Listing

SIGNIFICANT = 0.05
MOST_INFLUENTIAL = 10


def p_text(p_value: float | None) -> str:
    return "" if p_value is None else "< 0.0001" if p_value < 1e-4 else f"{p_value:.4f}"


def _test_cells(row: dict[str, Any]) -> list[Any]:
    return [row["df"], row["deviance_change"], *[row["statistic"]] * row["has_f"], p_text(row["p_value"])]


def _test_rows(frame: pl.DataFrame) -> Iterator[dict[str, Any]]:
    return frame.with_columns(has_f="F" in frame["test"]).iter_rows(named=True)


def _test_formats(frame: pl.DataFrame) -> dict[str, str]:
    """Without a dispersion, the change in deviance is itself the statistic."""
    names = ["Deviance change", "F"] if "F" in frame["test"] else ["Deviance change (chi-square)"]
    return {"df": ",", **dict.fromkeys(names, ",.2f"), "p-value": ""}


def _footnotes(frame: pl.DataFrame) -> str:
    terms = defaultdict(list)
    for term, note in frame.filter(pl.col("note") != "").select("term", "note").iter_rows():
        terms[note].append(term)
    return " ".join(f"{'All' if 1 < len(own) == len(frame) else listed(own)}: {note}" for note, own in terms.items())


def term_listing(tests: pl.DataFrame) -> Listing:
    def verdict(p_value: float | None) -> str:
        return "not tested" if p_value is None else "yes" if p_value < SIGNIFICANT else "no"

    formats = _test_formats(tests) | {"AIC change": "+,.1f", "BIC change": "+,.1f"}
    rows = [
        [row["term"], *_test_cells(row), row["aic_change"], row["bic_change"], verdict(row["p_value"])]
        for row in _test_rows(tests)
    ]
    return Listing(["Term", *formats, "Earned at 5%"], rows, formats, _footnotes(tests))


def influence_listing(rows: pl.DataFrame, most: int = MOST_INFLUENTIAL) -> Listing:
    """The rows with the largest Cook's distance, by their number from 1."""
    columns = ["cooks_distance", "leverage", "standardized_pearson_residual", "deviance_residual"]
    numbered = rows.select(columns).with_row_index(offset=1).drop_nulls("cooks_distance")
    formats = {
        "Row": "d",
        "Cook's D": ".4f",
        "Leverage": ".4f",
        "Std. Pearson": "+,.2f",
        "Deviance resid.": "+,.2f",
    }
    return Listing(list(formats), numbered.sort(columns[0], descending=True).head(most).rows(), formats)


def consistency_listing(term: pl.DataFrame) -> Listing:
    """One term's relativities, with a column for each group."""
    groups = term.partition_by("group", maintain_order=True)
    headings = [group["group"][0] for group in groups]
    rows = zip(groups[0]["level"], groups[0]["in_plan"], *(group["relativity"] for group in groups), strict=True)
    return Listing(["Level", "In the plan", *headings], list(rows), dict.fromkeys(["In the plan", *headings], ".3f"))


def level_listing(variable: pl.DataFrame) -> Listing:
    """One variable's actual against expected."""
    formats = {"Exposure": ",.0f", "Actual": ",.0f", "Expected": ",.1f", "A/E": ".3f"}
    rows = [
        [row["level"], *(row[name] for name in ("exposure", "actual", "expected", "ratio")), _beyond_chance(row)]
        for row in variable.iter_rows(named=True)
    ]
    return Listing(["Level", *formats, "Flag"], rows, formats).without_empty_columns()


def _beyond_chance(row: dict[str, Any]) -> str:
    if row["ratio"] is None:
        return ""
    return "high" if row["ratio"] > row["upper"] else "low" if row["ratio"] < row["lower"] else ""


def variable_listing(levels: pl.DataFrame) -> Listing:
    """What each variable would add, the most significant first."""
    tests = levels.unique("variable", maintain_order=True).sort("p_value", -pl.col("aic_change"), nulls_last=True)
    formats = _test_formats(tests) | {"AIC gain": "+,.1f"}
    rows = [[row["variable"], *_test_cells(row), row["aic_change"]] for row in _test_rows(tests)]
    known = tests.filter(pl.col("df") == 0)["variable"].to_list()
    note = f"The model's terms already tell apart the levels of {listed(known)}." if known else ""
    return Listing(["Variable", *formats], rows, formats, note)


def interaction_listing(ranked: pl.DataFrame) -> Listing:
    formats = _test_formats(ranked) | {"Adjusted p-value": "", "AIC gain": "+,.1f"}
    rows = [
        [row["term"], *_test_cells(row), p_text(row["adjusted_p_value"]), row["aic_change"], row["note"]]
        for row in _test_rows(ranked)
    ]
    return Listing(["Interaction", *formats, "Note"], rows, formats).without_empty_columns()
