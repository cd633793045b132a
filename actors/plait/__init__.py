"""Plait runs coding agents in parallel and braids their work into one checked branch."""
