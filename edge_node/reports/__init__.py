"""Findings and coverage as files for people and their software."""
