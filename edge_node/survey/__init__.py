"""Pure logic: from frames, positions and tile scores to findings and coverage."""
