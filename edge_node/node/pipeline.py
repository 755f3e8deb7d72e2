"""The one pipeline, for a live cart and for a recording.

    frames ─ follow the ground ─ choose and resize ─ classify ─ survey ─ publish

The stages run in threads of their own and hand on in order, so the same frames always give the
same findings.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from edge_node.camera.frame import Frame, Picture
from edge_node.errors import InputError
from edge_node.link.messages import Body, Finding, Health, Run
from edge_node.node.following import follow
from edge_node.node.models import Scorer, backend_name
from edge_node.node.scores import ScoreTable
from edge_node.node.tally import Tally
from edge_node.settings import Settings
from edge_node.survey.choice import choose
from edge_node.survey.looks import Looks
from edge_node.survey.plants import Scored
from edge_node.survey.survey import Survey
from edge_node.survey.tiles import Corners, Tiling
from edge_node.survey.view import PAUSED, Step
from edge_node.threads import ahead

Resized = dict[Tiling, NDArray[np.uint8]]  # models that take the same tiles share an image
HEALTH_S = 10.0
log = logging.getLogger(__name__)


class Watcher:
    """Is told how a run goes."""

    def followed(self, step: Step) -> None:
        """As soon as the cart's pose is known, from another thread."""

    def surveyed(
        self, step: Step, picture: Picture | None, scored: Scored | None, tally: Tally
    ) -> None:
        """When the step is done with."""


@dataclass
class Pipeline:
    settings: Settings
    scorers: Sequence[Scorer]
    publish: Callable[[Sequence[Body]], None]
    exhaustive: bool = False
    scores: ScoreTable | None = None

    def run(
        self,
        run: str,
        frames: Iterable[Frame],
        watcher: Watcher,
        field: str | None = None,
        recording: str | None = None,
    ) -> Tally:
        tally, survey = Tally(), Survey(run, self.settings)
        step, reported_s, reports = None, -np.inf, 0

        def publish(messages: Sequence[Body]) -> None:
            tally.findings += sum(isinstance(message, Finding) for message in messages)
            if messages:
                with tally.timing("publish"):
                    self.publish(messages)

        with (
            closing(ahead(frames, 4)) as decoded,
            closing(ahead(self._steps(decoded, tally, watcher), 4)) as steps,
            closing(ahead(self._chosen(steps, tally), 2)) as chosen,
        ):
            try:
                for step, picture, resized in chosen:
                    if not reports:
                        publish([self._start(run, step, field, recording or run)])
                    scored = self._score(step, resized, tally) if resized else None
                    with tally.timing("survey"):
                        messages = survey.advance(step, scored)
                    publish(messages)
                    tally.frames += step.fault != "missing"
                    tally.unusable.update([step.fault] if step.fault not in (None, PAUSED) else [])
                    if step.clock_s - reported_s >= HEALTH_S:
                        reported_s, reports = step.clock_s, reports + 1
                        publish([self._health(run, f"h{reports}", step, tally, finished=False)])
                    watcher.surveyed(step, picture, scored, tally)
            finally:  # whatever went wrong, the plants that were seen are not lost
                publish(survey.finish())
        if step:
            publish([self._health(run, "end", step, tally, finished=True)])
        return tally

    def _steps(
        self, frames: Iterable[Frame], tally: Tally, watcher: Watcher
    ) -> Iterator[tuple[Step, Picture | None]]:
        for step, picture in follow(frames, self.settings.rig, self.scorers, tally):
            watcher.followed(step)
            yield step, picture

    def _chosen(
        self, steps: Iterable[tuple[Step, Picture | None]], tally: Tally
    ) -> Iterator[tuple[Step, Picture | None, Resized]]:
        every = ((step, picture, not step.fault) for step, picture in steps)
        for step, picture, wanted in every if self.exhaustive else choose(steps):
            resized: Resized = {}
            if picture and wanted:
                try:
                    with tally.timing("resize"):
                        tilings = dict.fromkeys(s.tiling(step.view) for s in self.scorers)
                        resized = {
                            tiling: picture.rgb(tiling.resized.size_wh) for tiling in tilings
                        }
                except InputError as error:  # the card was pulled out just now
                    log.warning("Left out %s", error)
                    step = replace(step, fault="missing")
            yield step, picture, resized

    def _score(self, step: Step, resized: Resized, tally: Tally) -> Scored:
        def look(scorer: Scorer, tiling: Tiling, corners: Corners) -> Looks:
            with tally.timing("classify"):
                probabilities = scorer.classifier.probabilities(
                    tiling.cut(resized[tiling], corners)
                )
            tally.tiles += len(corners)
            if self.scores:
                self.scores.write(step, scorer, tiling, corners, probabilities)
            symptoms = scorer.classifier.of_symptoms(probabilities)
            return Looks(scorer.judge, tiling.centres(corners), symptoms)

        models, closer = [], []
        for scorer in self.scorers:
            tiling = scorer.tiling(step.view)
            models.append(look(scorer, tiling, tiling.whole_frame))
            if len(corners := tiling.closer_looks(models[-1].suspects)):
                closer.append(look(scorer, tiling, corners))
        tally.scored_frames += 1
        return Scored(max(resized.values(), key=len), models, closer)

    def _start(self, run: str, step: Step, field: str | None, recording: str) -> Run:
        return Run(
            id=run,
            run=run,
            time=step.utc,
            recording=recording,
            field=field,
            row_spacing_m=self.settings.field.row_spacing_m,
            plant_spacing_m=self.settings.field.plant_spacing_m,
        )

    def _health(self, run: str, name: str, step: Step, tally: Tally, finished: bool) -> Health:
        return Health(
            id=f"{run}-{name}",
            run=run,
            time=step.utc,
            backend=backend_name(self.scorers),
            frames=tally.frames,
            tiles=tally.tiles,
            findings=tally.findings,
            unusable=dict(tally.unusable),
            fault=step.fault,
            accuracy_m=step.position.accuracy_m if step.position else None,
            finished=finished,
        )
