"""Running a plan's shell commands: the port, and its implementation on this machine."""
