"""Records in plain words. The terminal and the web view both take theirs from here."""
