"""The gateway between an outside agent and its providers. Only `server` may import the slow HTTP libraries."""
