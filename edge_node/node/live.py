"""The cart in the field: camera and gpsd through the pipeline, and on to the logger."""

import logging
import secrets
import threading
from collections.abc import Sequence
from pathlib import Path

from edge_node.camera.live import LiveCamera
from edge_node.gnss.gpsd import Receiver
from edge_node.link.messages import Body, Finding, Health
from edge_node.link.sender import open_sender
from edge_node.node.models import Scorer
from edge_node.node.pipeline import Pipeline
from edge_node.settings import Settings
from edge_node.threads import alongside

log = logging.getLogger(__name__)


def run_live(
    camera: LiveCamera,
    scorers: Sequence[Scorer],
    settings: Settings,
    outbox: Path,
    stop: threading.Event,
) -> None:
    """Until `stop` is set. The plants that are still in view then are reported too."""
    receiver = Receiver(settings.gnss)
    run = secrets.token_hex(5)  # not from the clock, which may start at the same date every day
    with open_sender(outbox, settings.link.logger, settings.link.node) as sender:

        def publish(bodies: Sequence[Body]) -> None:
            sender.publish(bodies)
            for body in bodies:
                _tell(body)

        log.info("Run %s is watching %s. Ctrl-C ends it.", run, camera.name)
        with alongside(stop, camera.listen, receiver.listen):
            Pipeline(settings, scorers, publish).run(run, camera.frames(receiver, stop))
        if waiting := sender.drain():
            log.warning("%d messages wait in %s for the next start.", waiting, outbox)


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
        level = logging.WARNING if body.fault or body.accuracy_m is None else logging.INFO
        picture = body.fault or "good"
        log.log(
            level,
            "%d frames, %d findings, %s, picture %s.",
            body.frames,
            body.findings,
            fix,
            picture,
        )
