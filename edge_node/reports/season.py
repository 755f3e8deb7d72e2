"""All that a store holds, and what follows from it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import shapely
from pyproj import Geod
from shapely.geometry.base import BaseGeometry
from shapely.geometry.polygon import orient

from edge_node.link.messages import Coverage, Finding, Health, Polygon

SLIVER_DEG = (
    2e-7  # about 2 cm: a gap less than twice as wide is the cart's sway, and hides no plant
)
_WGS84 = Geod(ellps="WGS84")


@dataclass(frozen=True)
class Season:
    findings: Sequence[Finding]  # without their photographs, which `photo` fetches
    coverage: Sequence[Coverage]
    runs: Sequence[tuple[str, Health]]  # each run's node and latest health
    photo: Callable[[Finding], bytes]

    @cached_property
    def seen(self) -> list[shapely.Polygon]:
        return _parts(_union(polygon for sheet in self.coverage for polygon in sheet.seen))

    @cached_property
    def gaps(self) -> list[shapely.Polygon]:
        """Ground that one run missed and another saw is no gap."""
        missed = _union(polygon for sheet in self.coverage for polygon in sheet.missed)
        unseen = missed.difference(shapely.MultiPolygon(self.seen))
        opened = unseen.buffer(-SLIVER_DEG, join_style="mitre").buffer(
            SLIVER_DEG, join_style="mitre"
        )
        return _parts(opened.intersection(unseen))

    @property
    def seen_m2(self) -> float:
        return _area_m2(self.seen)

    @property
    def gap_m2(self) -> float:
        return _area_m2(self.gaps)

    @property
    def driven_m(self) -> float:
        return sum(sheet.driven_m for sheet in self.coverage)

    @property
    def unplaced_m(self) -> float:
        return sum(sheet.unplaced_m for sheet in self.coverage)


def _union(polygons: Iterable[Polygon]) -> BaseGeometry:
    shapes = [shapely.Polygon(outline, holes) for outline, *holes in polygons]
    return shapely.union_all(
        [part for shape in shapes for part in _parts(shapely.make_valid(shape))]
    )


def _parts(shape: BaseGeometry) -> list[shapely.Polygon]:
    """Wound as GeoJSON wants them."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    return [orient(part) for part in parts if isinstance(part, shapely.Polygon) and part.area]


def _area_m2(polygons: Iterable[shapely.Polygon]) -> float:
    return sum(_WGS84.geometry_area_perimeter(polygon)[0] for polygon in polygons)
