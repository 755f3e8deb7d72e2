"""Faults, injected into real processes on loopback. `make soak` runs them all."""
