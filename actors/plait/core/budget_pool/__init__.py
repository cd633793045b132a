"""The BudgetPool: one per system. It grants tokens and permits, in one order."""
