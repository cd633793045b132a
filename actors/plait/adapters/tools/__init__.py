"""The sources of tools that an agent can call."""
