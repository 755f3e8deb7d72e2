"""Tiles from recordings, with all ground in them once."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_node.camera.recordings import Recording, settings_for
from edge_node.inference.images import resize
from edge_node.link.messages import Place
from edge_node.node.following import Follower, Seen
from edge_node.node.tally import Tally
from edge_node.settings import Settings
from edge_node.survey.attention import Trail, fresh
from edge_node.survey.looks import Judge, Looks
from edge_node.survey.route import Route
from edge_node.survey.tiles import Tiling
from edge_node.threads import ahead

LATER_FRAMES = 4  # are followed before a tile is placed, for the fixes that they bring


@dataclass(frozen=True)
class Tile:
    image: NDArray[np.uint8]
    run: str
    frame: str
    driven_m: float
    place: Place | None


def harvest(
    recordings: Sequence[Recording],
    settings: Settings | None,
    tile_m: float,
    side_px: int,
    progress: Callable[[float], None],
) -> Iterator[Tile]:
    judge, whole_s, done_s = (
        Judge("", (), 1, tile_m, tile_m),
        sum(r.duration_s + 1 for r in recordings),
        0.0,
    )
    for recording in recordings:
        run, trail = recording.identity[:10], Trail(judge)
        own = settings_for(recording, settings or Settings(), as_recorded=not settings)
        follower = Follower(own.rig, side_px / tile_m, Tally())
        frames = follower.sparing(recording.frames(None, None, own.gnss.accuracy_m))
        with closing(ahead(_with_routes(frames), 2)) as placed:
            for seen, locate in placed:
                step = seen.step
                progress((done_s + step.clock_s) / whole_s)
                if step.fault or seen.image is None:
                    continue
                tiling = Tiling(step.view, tile_m)
                places = fresh(tiling, trail.known(step))
                nothing = np.zeros((len(places), 0), np.float32)
                trail.add(step, Looks(judge, tiling.centres[places], nothing, nothing.sum(1)))
                for centre, image in zip(
                    tiling.centres[places].tolist(), tiling.cut(seen.image, places), strict=True
                ):
                    driven_m = round(step.pose.driven_m + centre.real, 2)
                    place = locate(step.pose.local(centre))
                    yield Tile(resize(image, (side_px, side_px)), run, step.name, driven_m, place)
        done_s += recording.duration_s + 1


def _with_routes(
    frames: Iterator[Seen],
) -> Iterator[tuple[Seen, Callable[[complex], Place | None]]]:
    waiting: deque[tuple[Seen, Route]] = deque()

    def oldest() -> tuple[Seen, Callable[[complex], Place | None]]:
        seen, route = waiting.popleft()
        fit = route.fit(seen.step)
        return seen, lambda point: fit.place(point, 0) if fit else None

    for seen in frames:
        same = waiting and waiting[-1][0].step.pose.stretch == seen.step.pose.stretch
        route = waiting[-1][1] if same else Route(seen.step.view.rig)
        route.add(seen.step)
        waiting.append((seen, route))
        if len(waiting) > LATER_FRAMES:
            yield oldest()
    while waiting:
        yield oldest()
