"""Running the project's check, and looking a change over for findings."""
