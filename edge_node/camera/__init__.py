"""Frames from videos, photo folders and live cameras."""
