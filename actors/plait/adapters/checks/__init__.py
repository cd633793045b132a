"""Running the project's check."""
