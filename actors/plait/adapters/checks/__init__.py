"""Running the project's check and the user's commit hooks, and inspecting a change for findings."""
