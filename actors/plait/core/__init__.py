"""Every rule of Plait, with no I/O: a folder for each actor, and what the actors share."""
