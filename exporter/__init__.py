"""The actuary's side: turn fitted models and rate manuals into plans, then shape and review them."""

from typing import TYPE_CHECKING

from exporter.errors import ExportError
from rating_engine.lazy import lazy_names

if TYPE_CHECKING:
    from exporter.analysis.geography.coordinates import Coordinates
    from exporter.analysis.geography.neighbours import Neighbours
    from exporter.analysis.zones import zones
    from exporter.authoring.building import build
    from exporter.combining import combine
    from exporter.exporting import export
    from exporter.filing import manual, rebalance, round_relativities
    from exporter.reading import read
    from exporter.review.compare import compare
    from exporter.review.diagnostics import (
        actual_against_expected,
        influence,
        missing_interactions,
        relativities_by,
        term_tests,
    )
    from exporter.review.diff import diff
    from exporter.review.drift import drift
    from exporter.review.impact import impact
    from exporter.review.map import territory_map
    from exporter.review.relativities import relativity
    from exporter.review.report import report
    from exporter.shaping.banding import band
    from exporter.shaping.buhlmann import buhlmann_straub, credibility_weight
    from exporter.shaping.classical import minimum_bias, sequential_analysis
    from exporter.shaping.clustering import cluster_levels
    from exporter.shaping.couret_venter import couret_venter
    from exporter.shaping.credibility import credibility, joint_credibility
    from exporter.shaping.iteration import iterate_territory
    from exporter.shaping.loss_ratios import loss_ratio_relativities, loss_ratios
    from exporter.shaping.selections import cap, group_levels, override, rebase
    from exporter.shaping.smoothing import smooth

__all__ = [
    "Coordinates",
    "ExportError",
    "Neighbours",
    "actual_against_expected",
    "band",
    "buhlmann_straub",
    "build",
    "cap",
    "cluster_levels",
    "combine",
    "compare",
    "couret_venter",
    "credibility",
    "credibility_weight",
    "diff",
    "drift",
    "export",
    "group_levels",
    "impact",
    "influence",
    "iterate_territory",
    "joint_credibility",
    "loss_ratio_relativities",
    "loss_ratios",
    "manual",
    "minimum_bias",
    "missing_interactions",
    "override",
    "read",
    "rebalance",
    "rebase",
    "relativities_by",
    "relativity",
    "report",
    "round_relativities",
    "sequential_analysis",
    "smooth",
    "term_tests",
    "territory_map",
    "zones",
]

__getattr__ = lazy_names(
    __name__,
    {
        "build": "authoring.building",
        "combine": "combining",
        "export": "exporting",
        "read": "reading",
        "smooth": "shaping.smoothing",
        "band": "shaping.banding",
        "credibility": "shaping.credibility",
        "credibility_weight": "shaping.buhlmann",
        "buhlmann_straub": "shaping.buhlmann",
        "Coordinates": "analysis.geography.coordinates",
        "Neighbours": "analysis.geography.neighbours",
        "zones": "analysis.zones",
        "territory_map": "review.map",
        "cluster_levels": "shaping.clustering",
        "couret_venter": "shaping.couret_venter",
        "joint_credibility": "shaping.credibility",
        "iterate_territory": "shaping.iteration",
        "loss_ratios": "shaping.loss_ratios",
        "loss_ratio_relativities": "shaping.loss_ratios",
        "group_levels": "shaping.selections",
        "override": "shaping.selections",
        "cap": "shaping.selections",
        "rebase": "shaping.selections",
        "round_relativities": "filing",
        "rebalance": "filing",
        "minimum_bias": "shaping.classical",
        "sequential_analysis": "shaping.classical",
        "report": "review.report",
        "compare": "review.compare",
        "manual": "filing",
        "relativity": "review.relativities",
        "diff": "review.diff",
        "drift": "review.drift",
        "actual_against_expected": "review.diagnostics",
        "influence": "review.diagnostics",
        "missing_interactions": "review.diagnostics",
        "relativities_by": "review.diagnostics",
        "term_tests": "review.diagnostics",
        "impact": "review.impact",
    },
    ExportError,
)
