"""Puts records into plain words, for both the terminal and the web view."""
