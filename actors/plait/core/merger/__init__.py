"""The Merger: one per plan. It owns the plan branch, conflicts, the check and its blame."""
