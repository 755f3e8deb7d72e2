"""The table of every tile's scores."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from edge_node.inference.readings import Readings
from edge_node.node.models import Scorer
from edge_node.reports.spreadsheet import Spreadsheet
from edge_node.survey.tiles import Places, Tiling
from edge_node.survey.view import Step
from edge_node.utc import format_utc

if TYPE_CHECKING:
    from _typeshed import SupportsWrite


class ScoreTable:
    def __init__(self, file: "SupportsWrite[str]", scorers: Sequence[Scorer]) -> None:
        classes = (name for scorer in scorers for name in scorer.classifier.card.classes)
        self._classes = list(dict.fromkeys(classes))
        self._sheet = Spreadsheet(file)

    def write_header(self) -> None:
        columns = ["frame", "time", "model", "x_px", "y_px", "size_px", "score"]
        self._sheet.write([*columns, *(f"p_{name}" for name in self._classes)])

    def write(
        self, step: Step, model: str, tiling: Tiling, places: Places, readings: Readings
    ) -> None:
        source = [step.name, step.utc and format_utc(step.utc), model]
        origins = tiling.origins_px[places].round().astype(int).tolist()
        scores, rows = readings.abnormal.tolist(), readings.probabilities.tolist()
        for origin, score, row in zip(origins, scores, rows, strict=True):
            by_class = dict(zip(readings.card.classes, row, strict=True))
            tile = [*origin, round(tiling.tile_px), score]
            self._sheet.write([*source, *tile, *map(by_class.get, self._classes)])
