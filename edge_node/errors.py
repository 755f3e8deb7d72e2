"""The one error that users are meant to read."""

from pathlib import Path


class InputError(Exception):
    """Something the user can put right. The message names the file, the cause and the remedy."""


def require_new(*paths: Path | None) -> None:
    taken = [path.resolve() for path in paths if path]
    for path in filter(None, paths):
        if sum(other == path.resolve() or other in path.resolve().parents for other in taken) > 1:
            raise InputError(f"{path}: two outputs would be written there. Choose another name.")
        if path.exists():
            raise InputError(
                f"{path}: already exists, and results are never overwritten. "
                "Choose another name, or move the old results away."
            )
