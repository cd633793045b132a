"""A confined command's one way out: Plait's proxy, and the hosts that it lets through."""
