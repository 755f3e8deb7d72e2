"""The pipeline's first stage: from each frame, whether it can be judged and where the cart is."""

import logging
from collections.abc import Iterable, Iterator, Sequence

from edge_node.camera.frame import Frame, Picture
from edge_node.errors import InputError
from edge_node.node.models import Scorer
from edge_node.node.tally import Tally
from edge_node.settings import Rig
from edge_node.survey.glance import GLANCE_PX, fault_of
from edge_node.survey.motion import Features, find_features
from edge_node.survey.odometry import Odometry
from edge_node.survey.rig_check import RigCheck
from edge_node.survey.view import PAUSED, Step, View

COARSE = 0.75  # camera pixels for each of the model's, below which detail is plainly lost
log = logging.getLogger(__name__)


def follow(
    frames: Iterable[Frame], rig: Rig, scorers: Sequence[Scorer], tally: Tally
) -> Iterator[tuple[Step, Picture | None]]:
    odometry, view = Odometry(rig), View(rig, (4, 3))
    check: RigCheck | None = RigCheck()
    for frame in frames:
        if frame.picture and frame.picture.size_wh != view.size_wh:
            view = View(rig, frame.picture.size_wh)
            _check_resolution(view, scorers)
        with tally.timing("follow"):
            fault, features = _glance(frame.picture, rig)
            pose, canopy, frozen = odometry.advance(frame.clock_s, frame.position, features)
        fault = PAUSED if frame.paused else "frozen" if frozen else fault
        step = Step(frame.name, frame.clock_s, frame.utc, frame.position, view, pose, fault, canopy)
        if check and (complaint := check.add(step)):
            log.warning("%s", complaint)
            check = None
        yield step, frame.picture


def _glance(picture: Picture | None, rig: Rig) -> tuple[str | None, Features | None]:
    if picture is None:
        return "missing", None
    width, height = picture.size_wh
    try:
        glance = picture.grey((GLANCE_PX, round(GLANCE_PX * height / width)))
    except InputError as error:
        log.warning("Left out %s", error)
        return "missing", None
    fault = fault_of(glance)
    return fault, None if fault else find_features(glance, rig)


def _check_resolution(view: View, scorers: Sequence[Scorer]) -> None:
    for scorer in scorers:
        tiling = scorer.tiling(view)
        if tiling.tile_px < COARSE * tiling.input_px:
            log.warning(
                "The camera is too coarse for the model %s: a tile is %d px of a %dx%d frame, "
                "and the model takes %d. Fine symptoms will be missed.",
                *(scorer.judge.name, round(tiling.tile_px), *view.size_wh, tiling.input_px),
            )
