"""The pooled worktrees that agents and checks work in."""
