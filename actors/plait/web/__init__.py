"""The web view: one more subscriber, which serves a page on loopback."""

from plait.web.server import WebServer

__all__ = ["WebServer"]
