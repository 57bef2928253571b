"""Clusters and pair statistics in the membrane and the interior of each cell."""

from engine.smlm.analysis.batches import analyse, analyse_file
from engine.smlm.analysis.comparisons import compare_conditions, compare_paired, compare_pooled
from engine.smlm.analysis.results import Analysis, combine, read_analysis, write_analysis
from engine.smlm.analysis.settings import AnalysisSettings
from engine.smlm.analysis.shapes import cluster_lengths, cluster_shapes
from engine.smlm.analysis.survey import FieldAnalyser

__all__ = [
    "Analysis",
    "AnalysisSettings",
    "FieldAnalyser",
    "analyse",
    "analyse_file",
    "cluster_lengths",
    "cluster_shapes",
    "combine",
    "compare_conditions",
    "compare_paired",
    "compare_pooled",
    "read_analysis",
    "write_analysis",
]
