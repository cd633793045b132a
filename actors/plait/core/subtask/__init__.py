"""The Subtask: one per running subtask. It owns one worktree, one context, its approvals and its trust."""
