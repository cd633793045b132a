"""OpenAI's Responses API, with nothing stored on the server."""
