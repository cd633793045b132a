"""A made-up token, and a shell command that writes it without holding it."""

TOKEN = "gh" + "p_" + "a1B2c3" * 6
LEAK = f"echo gh''{TOKEN[2:]} > conf.py"
