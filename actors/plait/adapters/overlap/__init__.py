"""Looking at what a subtask's siblings have made of a file that it edits."""
