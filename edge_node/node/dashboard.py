"""What the driver is shown of a live run."""

import shutil
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import cv2
import msgspec
import numpy as np

from edge_node.camera.frame import EXAMINED_S, Picture
from edge_node.inference.images import resize
from edge_node.link.messages import Body, Finding
from edge_node.node.tally import Tally
from edge_node.survey.choice import STRIDE
from edge_node.survey.photos import to_jpeg
from edge_node.survey.plants import Scored
from edge_node.survey.view import PAUSED, Step, View

PREVIEW_PX, PREVIEW_S, SPEED_OVER_S = 480, 2.0, 2.0
HEADROOM = 0.8  # of the node's time can go to the models; sick stretches take closer looks


class Dashboard:
    def __init__(self, disk: Path) -> None:
        self._disk, self._started_s, self._bytes = disk, time.monotonic(), 0
        self._steps: deque[Step] = deque()
        self._spent_s: deque[float] = deque([0.0], maxlen=10)  # classifying, after each frame
        self._previewed_s = self._seen_m = -np.inf
        self.preview, self.findings, self.unseen_m = b"", 0, 0.0

    def count(self, bodies: Sequence[Body]) -> None:
        self._bytes += len(msgspec.msgpack.encode(bodies))
        self.findings += sum(isinstance(body, Finding) for body in bodies)

    def watch(
        self, step: Step, picture: Picture | None, scored: Scored | None, tally: Tally
    ) -> None:
        if not self._steps or step.fault == PAUSED:
            self._seen_m = step.pose.driven_m
        if step.fault or scored:
            # Ground is lost once the cart is more than a view beyond the last scored frame.
            reached_m = self._seen_m + step.view.size_m[0]
            self.unseen_m += max(step.pose.driven_m - reached_m, 0)
            lost_up_to_m = max(self._seen_m, step.pose.driven_m - step.view.size_m[0])
            self._seen_m = step.pose.driven_m if scored else lost_up_to_m
        self._steps.append(step)
        while step.clock_s - self._steps[0].clock_s > SPEED_OVER_S:
            self._steps.popleft()
        if scored:
            self._spent_s.append(tally.seconds["classify"])
        if scored or step.clock_s - self._previewed_s > PREVIEW_S:
            self.preview, self._previewed_s = _preview(step.view, picture, scored), step.clock_s

    @property
    def kmh(self) -> float:
        first, last = self._steps[0], self._steps[-1]
        return (
            3.6
            * abs(last.pose.driven_m - first.pose.driven_m)
            / (last.clock_s - first.clock_s or 1)
        )

    @property
    def sustained_kmh(self) -> float | None:
        """From the time that the latest frames took to classify."""
        if len(self._spent_s) < 2:
            return None
        frame_s = (self._spent_s[-1] - self._spent_s[0]) / (len(self._spent_s) - 1) / HEADROOM
        return 3.6 * STRIDE * self._steps[-1].view.size_m[0] / max(frame_s, EXAMINED_S)

    @property
    def disk_hours(self) -> float | None:
        """Were all that is published to stay on this disk."""
        hours = (time.monotonic() - self._started_s) / 3600
        return shutil.disk_usage(self._disk).free * hours / self._bytes if self._bytes else None


def _preview(view: View, picture: Picture | None, scored: Scored | None) -> bytes:
    if not picture:
        return b""
    small = View(view.rig, (PREVIEW_PX, round(PREVIEW_PX * view.size_wh[1] / view.size_wh[0])))
    image = resize(scored.image, small.size_wh) if scored else picture.rgb(small.size_wh)
    for looks in scored.models if scored else ():
        half = (1 + 1j) * looks.judge.tile_m / small.m_per_px / 2
        suspects = looks.centres[looks.suspects]
        for centres, colour, width in (
            (looks.centres, (255,) * 3, 1),
            (suspects, (255, 30, 30), 3),
        ):
            for centre in small.in_image(centres):
                corners = [(round(p.real), round(p.imag)) for p in (centre - half, centre + half)]
                cv2.rectangle(image, corners[0], corners[1], colour, width)
    return to_jpeg(image, 60)
