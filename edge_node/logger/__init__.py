"""The logging service: its store and its web pages."""
