"""The project's repository: objects, refs, merges, and the user's checkout."""
