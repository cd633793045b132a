"""What runs the cores: the bus, the shells and their supervision, and the journal."""
