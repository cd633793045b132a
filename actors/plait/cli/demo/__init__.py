"""`plait demo`: the real actors, git and check, on a sample project and with a scripted model."""
