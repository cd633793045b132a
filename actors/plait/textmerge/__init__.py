"""Merging and vetting text, with no model and no I/O."""

from plait.textmerge.markers import has_markers
from plait.textmerge.proposals import candidates
from plait.textmerge.vetting import vet_repair, vet_resolution

__all__ = ["candidates", "has_markers", "vet_repair", "vet_resolution"]
