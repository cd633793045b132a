"""Telling an agent that a sibling has changed the lines which it edits."""
