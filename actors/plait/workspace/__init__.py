"""What touches the project: git, worktrees, files and processes."""
