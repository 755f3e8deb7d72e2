"""Measuring what nobody can guess of a cart: lens, swath, mounting and timing."""
