"""Which tool calls may run, which wait for a person, and which are denied."""
