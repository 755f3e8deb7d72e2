"""The one error that users are meant to read."""

from pathlib import Path


class InputError(Exception):
    """Something the user can put right. The message names the file, the cause and the remedy."""


def require_new(*paths: Path | None) -> None:
    for path in paths:
        if path and path.exists():
            raise InputError(
                f"{path}: already exists, and results are never overwritten. "
                "Choose another name, or move the old results away."
            )
