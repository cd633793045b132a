"""Outside agents, over the Agent Client Protocol. Its SDK is slow to import, so only `session` and below load it."""
