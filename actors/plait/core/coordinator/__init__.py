"""The Coordinator: one per plan. It owns planning, the schedule, failure, cancellation and the summary."""
