"""Tells an agent when a sibling subtask has changed the lines that the agent edits."""
