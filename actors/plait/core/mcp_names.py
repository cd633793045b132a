"""An MCP server's tool is named SERVER__TOOL. A server's own name never has two underscores in a row."""


def server_of(tool: str) -> str:
    """The server that a tool's name begins with, if any."""
    server, separator, _ = tool.partition("__")
    return server if separator else ""
