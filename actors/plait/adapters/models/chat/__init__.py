"""OpenAI's chat completions, as the many compatible servers speak it."""
