"""Which ground was seen, and which was driven over unseen."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from edge_node.link.messages import Polygon
from edge_node.survey.position import Points
from edge_node.survey.route import Fit
from edge_node.survey.view import Step

MISSED_STRIDE = 0.25  # views
TOLERANCE_DEG = 1e-7  # about a centimetre


@dataclass(frozen=True)
class Piece:
    """Convex outlines in the local frame, few enough to be laid on the globe with one fit."""

    step: Step
    seen: list[Points]
    missed: list[Points]
    driven_m: float


class Pieces:
    """Cuts one stretch into pieces."""

    def __init__(self) -> None:
        self._last: Step | None = None  # where the last piece ended
        self._last_seen = False

    def add(self, step: Step, scored: bool) -> Piece | None:
        last = self._last or step
        if not (scored or step.fault):
            return None  # a frame before it and one after it are scored, and overlap
        moved = step.moved_from(last)
        repeat = scored and self._last_seen
        if self._last and (repeat or not scored) and moved < (0.02 if scored else MISSED_STRIDE):
            return None
        seen = [step.footprint] if scored else []
        if repeat and moved < 1:
            # Laid again with this piece's fit, so that a receiver's jitter opens no slit.
            seen, missed = [*seen, last.footprint], []
        else:
            missed = [np.r_[last.footprint, step.footprint]] if moved else []
        self._last, self._last_seen = step, scored
        return Piece(step, seen, missed, abs(step.pose.driven_m - last.pose.driven_m))


@dataclass
class Sheet:
    """Pieces on the globe, gathered for one message."""

    started_s: float
    seen: list[BaseGeometry] = field(default_factory=list)
    missed: list[BaseGeometry] = field(default_factory=list)
    driven_m: float = 0.0
    unplaced_m: float = 0.0

    def add(self, piece: Piece, fit: Fit | None) -> None:
        self.driven_m += piece.driven_m
        if not (fit and fit.turn and fit.reaches(piece.step.pose.at)):
            self.unplaced_m += piece.driven_m
            return
        for shapes, outlines in ((self.seen, piece.seen), (self.missed, piece.missed)):
            shapes += [shapely.MultiPoint(fit.lon_lat(points)).convex_hull for points in outlines]


def to_polygons(shapes: Iterable[BaseGeometry]) -> list[Polygon]:
    whole = shapely.union_all(list(shapes)).simplify(TOLERANCE_DEG)
    return [
        [np.round(ring.coords, 8).tolist() for ring in (part.exterior, *part.interiors)]
        for part in shapely.get_parts(whole)
        if isinstance(part, shapely.Polygon) and not part.is_empty
    ]
