"""Running shell commands: confined, bounded, and leaving no process behind."""
