"""The one ReAct loop, with no I/O, and the parts of an agent: its history, budget, persona and tools."""
