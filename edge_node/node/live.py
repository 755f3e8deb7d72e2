"""The cart in the field: camera and gpsd through the pipeline, under the driver's orders."""

import logging
import secrets
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from shapely.geometry.base import BaseGeometry

from edge_node.camera.frame import Frame, Picture
from edge_node.camera.live import LiveCamera
from edge_node.gnss.gpsd import Receiver
from edge_node.link.messages import Body, Finding, Health, Orders, Place, Status
from edge_node.link.sender import Sender, open_sender
from edge_node.node.dashboard import Dashboard
from edge_node.node.markers import Markers
from edge_node.node.models import Shelf
from edge_node.node.pipeline import Pipeline, Watcher
from edge_node.node.tally import Tally
from edge_node.settings import Settings
from edge_node.survey.plants import Scored
from edge_node.survey.shapes import outside, to_shape
from edge_node.survey.view import PAUSED, Step
from edge_node.threads import alongside

STATUS_S = 0.3
log = logging.getLogger(__name__)


def run_live(
    camera: LiveCamera, shelf: Shelf, settings: Settings, outbox: Path, stop: threading.Event
) -> None:
    """Until `stop` is set. The plants that are still in view then are reported too."""
    receiver, markers = Receiver(settings.gnss), Markers(settings.marker)
    boot = secrets.token_hex(4)
    with open_sender(outbox, settings.link.logger, settings.link.node) as sender:
        with alongside(stop, camera.listen, receiver.listen, markers.work):
            frames = camera.frames(receiver, stop)
            for first in frames:
                spell = _Spell(sender, markers, Dashboard(outbox.parent), settings, shelf, boot)
                spell.run(chain([first], frames))
                markers.restart()
        if waiting := sender.drain():
            log.warning("%d messages wait in %s for the next start.", waiting, outbox)


class _Spell(Watcher):
    """One run, or the wait between two. A cart that has had no orders surveys."""

    def __init__(
        self,
        sender: Sender,
        markers: Markers,
        dashboard: Dashboard,
        settings: Settings,
        shelf: Shelf,
        boot: str,
    ) -> None:
        self._sender, self._markers, self._dashboard = sender, markers, dashboard
        self._orders: Orders = sender.orders
        self._idle = self._orders.mode == "finished"
        self._pipeline = Pipeline(settings, shelf.for_variety(self._orders.variety), self._publish)
        self._boot, self._reported_s = boot, 0.0

    @property
    def _boundary(self) -> BaseGeometry | None:
        return to_shape(self._orders.boundary) if self._orders.boundary else None

    def run(self, frames: Iterator[Frame]) -> None:
        run = secrets.token_hex(5)  # not from the clock, which may start at the same date every day
        log.info("Waiting for the driver to start." if self._idle else f"Run {run} has started.")
        self._pipeline.run(run, self._as_ordered(frames), self, field=self._orders.field)

    def _as_ordered(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        for frame in frames:
            orders = self._sender.orders
            if (orders.start, orders.mode == "finished") != (self._orders.start, self._idle):
                return
            self._orders = orders
            yield replace(frame, paused=orders.mode != "surveying")

    def _publish(self, bodies: Sequence[Body]) -> None:
        if self._idle:
            return
        bodies = [
            b for b in bodies if not (isinstance(b, Finding) and outside(self._boundary, b.place))
        ]
        for body in bodies:
            if isinstance(body, Finding):
                self._markers.aim(body)
        self._sender.publish(bodies)
        self._dashboard.count(bodies)
        for body in bodies:
            _tell(body)

    def followed(self, step: Step) -> None:
        self._markers.follow(step)

    def surveyed(
        self, step: Step, picture: Picture | None, scored: Scored | None, tally: Tally
    ) -> None:
        board, here = self._dashboard, step.position
        board.watch(step, picture, scored, tally)
        if step.clock_s - self._reported_s < STATUS_S:
            return
        self._reported_s = step.clock_s
        status = Status(
            node=self._pipeline.settings.link.node,
            boot=self._boot,
            mode=self._orders.mode,
            start=self._orders.start,
            field=self._orders.field,
            models=[scorer.judge.name for scorer in self._pipeline.scorers],
            fault=None if step.fault == PAUSED else step.fault,
            outside=outside(
                self._boundary, Place(here.lat, here.lon, here.accuracy_m) if here else None
            ),
            accuracy_m=here.accuracy_m if here else None,
            kmh=board.kmh,
            sustained_kmh=board.sustained_kmh,
            unseen_m=board.unseen_m,
            findings=board.findings,
            late_marks=self._markers.missed,
            disk_hours=board.disk_hours,
            preview=board.preview,
        )
        self._sender.report(status)


def _tell(body: Body) -> None:
    if isinstance(body, Finding):
        place = body.place
        where = (
            f"{place.lat:.7f}, {place.lon:.7f} ±{place.accuracy_m} m" if place else "no position"
        )
        log.info(
            "Found %s (%.2f), %.1f m into the run: %s", body.label, body.score, body.driven_m, where
        )
    elif isinstance(body, Health):
        fix = "no fix" if body.accuracy_m is None else f"fix ±{body.accuracy_m:.2f} m"
        troubled = body.fault not in (None, PAUSED) or body.accuracy_m is None
        counts, picture = f"{body.frames} frames, {body.findings} findings", body.fault or "good"
        log.log(
            logging.WARNING if troubled else logging.INFO,
            "%s, %s, picture %s.",
            counts,
            fix,
            picture,
        )
