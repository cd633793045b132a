"""The Reviewer: one per subtask held by conflicts. It owns a scratch worktree and a recommendation."""
