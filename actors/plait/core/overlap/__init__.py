"""Tells an agent when a sibling subtask has changed the lines that the agent edits.

A sibling is a subtask of the same plan that has not failed, and whose work is not in this subtask's fork. The edit is
still made. Its result names the sibling and shows the overlapping hunk once, and shows nothing else of the sibling's.
Other edits of neighbouring lines get no notice, since the Merger can keep both.
"""
