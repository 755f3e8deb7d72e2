"""Which frames to score: as few as see all the ground, so that a standing cart costs nothing."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import TypeVar

from edge_node.survey.view import Step

STRIDE = 0.62  # views; what is left over holds a whole plant, for its photograph
NEW_GROUND = 0.03  # views
LONGEST_WAIT_S = 2.0
T = TypeVar("T")


def choose(steps: Iterable[tuple[Step, T]]) -> Iterator[tuple[Step, T, bool]]:
    """Each step with its load, and whether to score it. That depends on the step after it."""
    scored: Step | None = None
    for this, after in pairwise(chain(steps, [None])):
        assert this is not None
        step, load = this
        wanted = not step.fault and _needed(scored, step, after[0] if after else None)
        scored = step if wanted else scored
        yield step, load, wanted


def _needed(scored: Step | None, step: Step, after: Step | None) -> bool:
    if scored is None or scored.pose.stretch != step.pose.stretch:
        return True
    if step.moved_from(scored) < NEW_GROUND:
        return False
    if after is None or after.fault or after.pose.stretch != step.pose.stretch:
        return True
    stopped = step.clock_s - scored.clock_s > LONGEST_WAIT_S and after.moved_from(step) < 0.002
    return stopped or after.moved_from(scored) > STRIDE
