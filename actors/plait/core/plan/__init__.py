"""What the actors and the system share about a plan: its context, validity, statuses, branches and commits."""
