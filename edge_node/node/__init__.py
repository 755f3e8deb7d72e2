"""The running pipeline, for a recording and for a live cart."""
