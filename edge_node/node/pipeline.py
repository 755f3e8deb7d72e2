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
from edge_node.link.messages import Body, Finding, Health
from edge_node.node.models import Scorer, backend_name
from edge_node.node.scores import ScoreTable
from edge_node.node.tally import Tally
from edge_node.settings import Settings
from edge_node.survey.choice import choose
from edge_node.survey.glance import GLANCE_PX, fault_of
from edge_node.survey.looks import Looks, joined
from edge_node.survey.motion import Features, find_features
from edge_node.survey.odometry import Odometry
from edge_node.survey.plants import Scored
from edge_node.survey.scale import ScaleCheck
from edge_node.survey.survey import Survey
from edge_node.survey.tiles import Corners, Tiling
from edge_node.survey.view import Step, View
from edge_node.threads import ahead

Resized = dict[Tiling, NDArray[np.uint8]]  # models that take the same tiles share an image
HEALTH_S = 10.0
COARSE = 0.75  # camera pixels for each of the model's, below which detail is plainly lost
log = logging.getLogger(__name__)


@dataclass
class Pipeline:
    settings: Settings
    scorers: Sequence[Scorer]
    publish: Callable[[Sequence[Body]], None]
    exhaustive: bool = False
    scores: ScoreTable | None = None

    def run(
        self, run: str, frames: Iterable[Frame], watch: Callable[[Step], None] = lambda step: None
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
            closing(ahead(self._steps(decoded, tally), 4)) as steps,
            closing(ahead(self._chosen(steps, tally), 2)) as chosen,
        ):
            try:
                for step, resized in chosen:
                    scored = self._score(step, resized, tally) if resized else None
                    with tally.timing("survey"):
                        messages = survey.advance(step, scored)
                    publish(messages)
                    tally.frames += step.fault != "missing"
                    tally.unusable.update([step.fault] if step.fault else [])
                    if step.clock_s - reported_s >= HEALTH_S:
                        reported_s, reports = step.clock_s, reports + 1
                        publish([self._health(run, f"h{reports}", step, tally, finished=False)])
                    watch(step)
            finally:  # whatever went wrong, the plants that were seen are not lost
                publish(survey.finish())
        if step:
            publish([self._health(run, "end", step, tally, finished=True)])
        return tally

    def _steps(
        self, frames: Iterable[Frame], tally: Tally
    ) -> Iterator[tuple[Step, Picture | None]]:
        odometry, view = Odometry(self.settings.rig), View(self.settings.rig, (4, 3))
        scale: ScaleCheck | None = ScaleCheck()
        for frame in frames:
            if frame.picture and frame.picture.size_wh != view.size_wh:
                view = View(self.settings.rig, frame.picture.size_wh)
                self._check_resolution(view)
            with tally.timing("follow"):
                fault, features = self._glance(frame.picture)
                pose, frozen = odometry.advance(frame.clock_s, frame.position, features)
            fault = "frozen" if frozen else fault
            step = Step(frame.name, frame.clock_s, frame.utc, frame.position, view, pose, fault)
            if scale and (ratio := scale.add(step)) is not None:
                log.warning(
                    "The picture moves %.2f m for each metre that GNSS reports, so plants may be "
                    "miscounted and misplaced. Check `swath_m`, and that the camera looks down.",
                    ratio,
                )
                scale = None
            yield step, frame.picture

    def _glance(self, picture: Picture | None) -> tuple[str | None, Features | None]:
        if picture is None:
            return "missing", None
        width, height = picture.size_wh
        try:
            glance = picture.grey((GLANCE_PX, round(GLANCE_PX * height / width)))
        except InputError as error:
            log.warning("Left out %s", error)
            return "missing", None
        fault = fault_of(glance)
        return fault, None if fault else find_features(glance, self.settings.rig)

    def _check_resolution(self, view: View) -> None:
        for scorer in self.scorers:
            tiling = _tiling(view, scorer)
            if tiling.tile_px < COARSE * tiling.input_px:
                log.warning(
                    "The camera is too coarse for the model %s: a tile is %d px of a %dx%d frame, "
                    "and the model takes %d. Fine symptoms will be missed.",
                    *(scorer.judge.name, round(tiling.tile_px), *view.size_wh, tiling.input_px),
                )

    def _chosen(
        self, steps: Iterable[tuple[Step, Picture | None]], tally: Tally
    ) -> Iterator[tuple[Step, Resized]]:
        every = ((step, picture, not step.fault) for step, picture in steps)
        for step, picture, wanted in every if self.exhaustive else choose(steps):
            resized: Resized = {}
            if picture and wanted:
                try:
                    with tally.timing("resize"):
                        tilings = dict.fromkeys(_tiling(step.view, s) for s in self.scorers)
                        resized = {
                            tiling: picture.rgb(tiling.resized.size_wh) for tiling in tilings
                        }
                except InputError as error:  # the card was pulled out just now
                    log.warning("Left out %s", error)
                    step = replace(step, fault="missing")
            yield step, resized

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

        models = []
        for scorer in self.scorers:
            tiling = _tiling(step.view, scorer)
            looks = look(scorer, tiling, tiling.whole_frame)
            if len(closer := tiling.closer_looks(looks.suspects)):
                looks = joined([looks, look(scorer, tiling, closer)])
            models.append(looks)
        tally.scored_frames += 1
        return Scored(max(resized.values(), key=len), models)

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


def _tiling(view: View, scorer: Scorer) -> Tiling:
    return Tiling(view, scorer.judge.tile_m, scorer.classifier.card.input_px)
