"""What runs the cores: the bus, the shells and their supervision, the journal and the outside sockets."""
