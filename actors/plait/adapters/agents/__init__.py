"""Runs outside agents over the Agent Client Protocol (ACP).

The ACP SDK is slow to import, so only `session` and the modules that it imports may load it.
"""
