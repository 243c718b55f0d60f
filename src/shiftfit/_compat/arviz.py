"""The class of ArviZ's leave-one-out results, which it does not export."""

from arviz_stats.utils import ELPDDataLOO

__all__ = ["ELPDDataLOO"]
