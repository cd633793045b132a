"""Reads what a subtask's siblings have done to a file that the subtask edits."""
