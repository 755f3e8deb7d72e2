"""One model's looks at the frames of a run."""

import logging
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from edge_node.inference.classifier import Classifier
from edge_node.inference.images import halved, resize
from edge_node.inference.readings import Readings
from edge_node.node.models import Scorer
from edge_node.node.scores import ScoreTable
from edge_node.node.tally import Tally
from edge_node.survey import attention
from edge_node.survey.looks import Looks, joined, no_looks
from edge_node.survey.tiles import Places, Tiling
from edge_node.survey.view import Step

AUDITED = 37  # one in so many cleared tiles; a prime, so that it falls on every column
DOUBTFUL = 0.3  # of the screen's level: beside a suspect, such a tile is not cleared
LEAST_MISSES, MOST_MISSED = 2, 0.1  # of the sick tiles
REOPEN_S = 2.0
COARSE = 0.75  # camera pixels for each of the model's, below which detail is plainly lost
log = logging.getLogger(__name__)


class Scoring:
    def __init__(
        self, scorer: Scorer, tally: Tally, table: ScoreTable | None, exhaustive: bool
    ) -> None:
        self._scorer, self._tally, self._table, self._exhaustive = scorer, tally, table, exhaustive
        self._screen = None if exhaustive else scorer.screen
        self._trail = attention.Trail(scorer.judge)
        self._tiling: Tiling | None = None
        self._cleared = self._hits = self._misses = 0
        self._reopened_s = -np.inf

    def look(self, step: Step, image: NDArray[np.uint8], hurried: bool) -> Looks:
        """With their centres on the cart. In a hurry, fresh ground gets one look only."""
        tiling, earlier = self._tiling_of(step), self._trail.known(step)
        places = attention.fresh(tiling, earlier)
        parts = [
            self._screened(self._screen, step, image, tiling, places, earlier)
            if self._screen and len(places)
            else self._judged(step, image, tiling, places)
        ]
        for closer in () if hurried else (attention.outlining, attention.deciding):
            parts.append(
                self._judged(step, image, tiling, closer(tiling, joined([earlier, *parts])))
            )
        looks = joined(parts)
        if not self._exhaustive:
            self._trail.add(step, looks)
        return looks

    def recover(self, step: Step, error: Exception) -> None:
        """After any model has failed on this step, so that none of its looks count."""
        self._trail = attention.Trail(self._scorer.judge)
        if step.clock_s - self._reopened_s > REOPEN_S:
            self._reopened_s = step.clock_s
            log.warning(
                "Scoring has failed (%r). Opening %s again.", error, self._scorer.judge.name
            )
            with suppress(Exception):  # then the next frame fails too, and says why
                for classifier in filter(None, (self._scorer.classifier, self._screen)):
                    classifier.reopen()

    def _judged(
        self, step: Step, image: NDArray[np.uint8], tiling: Tiling, places: Places
    ) -> Looks:
        if not len(places):
            return no_looks(self._scorer.judge)
        with self._tally.timing("classify"):
            readings = _read(self._scorer.classifier, image, tiling, places)
        self._tally.tiles += len(places)
        if self._table:
            self._table.write(step, readings.card.name, tiling, places, readings)
        return Looks(
            self._scorer.judge, tiling.centres[places], readings.symptoms, readings.severity
        )

    def _screened(
        self,
        screen: Classifier,
        step: Step,
        image: NDArray[np.uint8],
        tiling: Tiling,
        places: Places,
        earlier: Looks,
    ) -> Looks:
        """The screen need catch one tile of a plant: the model then follows it to its edges."""
        judge, card = self._scorer.judge, self._scorer.classifier.card
        with self._tally.timing("screen"):
            readings = _read(screen, image, tiling, places)
        self._tally.screened_tiles += len(places)
        if self._table:
            self._table.write(step, f"{card.name}/screen", tiling, places, readings)
        left = readings.abnormal < screen.card.threshold
        doubtful = readings.abnormal >= DOUBTFUL * screen.card.threshold
        looks = self._judged(step, image, tiling, places[~left])
        self._hits += int((looks.scores >= judge.threshold).sum())
        audited = left & ((self._cleared + np.cumsum(left)) % AUDITED == 0)
        self._cleared += int(left.sum())
        alone = ~attention.beside_suspects(
            tiling.centres[places[audited]], joined([earlier, looks])
        )
        audit = self._judged(step, image, tiling, places[audited])
        self._misses += int((alone & (audit.scores >= judge.threshold)).sum())
        looks, left = joined([looks, audit]), left & ~audited
        if self._misses >= LEAST_MISSES and self._misses * AUDITED > MOST_MISSED * self._hits:
            self._screen = None
            self._tally.dropped_screens.append(card.name)
            log.warning(
                "The screen of %s clears tiles that the model flags, and is dropped.", card.name
            )
            return joined([looks, self._judged(step, image, tiling, places[left])])
        while (
            more := left
            & doubtful
            & attention.beside_suspects(tiling.centres[places], joined([earlier, looks]))
        ).any():
            looks, left = (
                joined([looks, self._judged(step, image, tiling, places[more])]),
                left & ~more,
            )
        scores = np.minimum(readings.abnormal[left], DOUBTFUL * judge.suspect)
        symptoms = np.repeat(scores[:, None] / len(judge.symptoms), len(judge.symptoms), 1)
        severities = np.full_like(scores, card.grades[0]) if card.grades else scores
        return joined([looks, Looks(judge, tiling.centres[places[left]], symptoms, severities)])

    def _tiling_of(self, step: Step) -> Tiling:
        if not self._tiling or self._tiling.view != step.view:
            card, self._tiling = (
                self._scorer.classifier.card,
                Tiling(step.view, self._scorer.judge.tile_m),
            )
            if self._tiling.tile_px < COARSE * card.input_px:
                log.warning(
                    "The camera is too coarse for the model %s: a tile is %d px of a %dx%d frame, "
                    "and the model takes %d. Fine symptoms will be missed.",
                    *(card.name, round(self._tiling.tile_px), *step.view.size_wh, card.input_px),
                )
        return self._tiling


def _read(
    classifier: Classifier, image: NDArray[np.uint8], tiling: Tiling, places: Places
) -> Readings:
    image = halved(image, round(classifier.card.input_px / tiling.tile_px * tiling.view.size_wh[0]))
    tiles = [resize(tile, classifier.card.input_wh) for tile in tiling.cut(image, places)]
    return classifier.readings(np.stack(tiles))
