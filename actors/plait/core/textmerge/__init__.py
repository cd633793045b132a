"""Merging and vetting text, with no model and no I/O."""

from plait.core.textmerge.calls import misleads_callers
from plait.core.textmerge.hidden_conflicts import hidden_conflict
from plait.core.textmerge.independence import are_independent
from plait.core.textmerge.markers import has_markers
from plait.core.textmerge.proposals import candidates
from plait.core.textmerge.vetting import vet_repair, vet_resolution

__all__ = [
    "are_independent",
    "candidates",
    "has_markers",
    "hidden_conflict",
    "misleads_callers",
    "vet_repair",
    "vet_resolution",
]
