"""The table of every tile's scores."""

from collections.abc import Sequence
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from edge_node.node.models import Scorer
from edge_node.reports.spreadsheet import Spreadsheet
from edge_node.survey.tiles import Corners, Tiling
from edge_node.survey.view import Step
from edge_node.utc import format_utc


class ScoreTable:
    def __init__(self, file: TextIO, scorers: Sequence[Scorer]) -> None:
        classes = (name for scorer in scorers for name in scorer.classifier.card.classes)
        self._classes = list(dict.fromkeys(classes))
        self._sheet = Spreadsheet(file)
        columns = ["frame", "time", "model", "x_px", "y_px", "size_px", "score"]
        self._sheet.write([*columns, *(f"p_{name}" for name in self._classes)])

    def write(
        self,
        step: Step,
        scorer: Scorer,
        tiling: Tiling,
        corners: Corners,
        probabilities: NDArray[np.float32],
    ) -> None:
        source = [step.name, step.utc and format_utc(step.utc), scorer.judge.name]
        size_px = round(tiling.tile_px)
        room = np.maximum(np.subtract(tiling.resized.size_wh, tiling.input_px), 1)
        places = np.rint(corners / room * np.subtract(step.view.size_wh, size_px)).astype(int)
        scores = scorer.classifier.of_symptoms(probabilities).sum(1).tolist()
        for place, score, row in zip(places.tolist(), scores, probabilities.tolist(), strict=True):
            by_class = dict(zip(scorer.classifier.card.classes, row, strict=True))
            self._sheet.write([*source, *place, size_px, score, *map(by_class.get, self._classes)])
