"""CSV that a spreadsheet shows as it was written."""

import csv
from collections.abc import Iterable
from typing import TextIO


class Spreadsheet:
    def __init__(self, file: TextIO) -> None:
        self._writer = csv.writer(file)

    def write(self, cells: Iterable[object]) -> None:
        self._writer.writerow(map(_cell, cells))


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.8f}".rstrip("0").rstrip(".")
    if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"  # or it would be run as a formula
    return value
