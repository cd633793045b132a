"""The Reviewer: one per case under review. It owns a scratch worktree and a proposal."""
