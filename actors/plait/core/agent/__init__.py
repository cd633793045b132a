"""The one ReAct loop, pure, and what an agent is made of: context, personas, tools and their risks."""
