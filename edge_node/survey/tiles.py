"""Cutting a frame into tiles, each of the ground that the model was trained on."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edge_node.errors import InputError
from edge_node.survey.position import Points
from edge_node.survey.view import View

MOST_TILES = 2_000
Corners = NDArray[np.int64]  # (n, 2): left and top, in the frame as it is resized for the model


@dataclass(frozen=True)
class Tiling:
    """The frame is resized once, so that a tile is a slice of exactly the model's input.

    Tiles are all of one size, and overlap just enough to reach every edge. Halfway between them
    lie the closer looks, which are taken only around suspects.
    """

    view: View
    tile_m: float
    input_px: int

    def __post_init__(self) -> None:
        tiles_wh = np.array(self.view.size_wh) / self.tile_px
        if tiles_wh.min() < 0.999 or tiles_wh.prod() > MOST_TILES:
            raise InputError(
                f"A frame is {tiles_wh[0]:.1f} by {tiles_wh[1]:.1f} tiles of {self.tile_m} m, and "
                f"must hold from one to {MOST_TILES}. Check `swath_m` and the model's `tile_m`."
            )

    @property
    def tile_px(self) -> float:
        """In the camera's own frame."""
        return self.tile_m / self.view.m_per_px

    @cached_property
    def resized(self) -> View:
        scale = self.input_px / self.tile_px
        width, height = (max(self.input_px, round(side * scale)) for side in self.view.size_wh)
        return View(self.view.rig, (width, height))

    @property
    def whole_frame(self) -> Corners:
        return self._lattice[::2, ::2].reshape(-1, 2)

    def closer_looks(self, suspects: NDArray[np.bool_]) -> Corners:
        """The tiles that overlap by half those of `whole_frame` that are suspect."""
        wanted = np.zeros(self._lattice.shape[:2], bool)
        for row, column in 2 * np.argwhere(suspects.reshape(wanted[::2, ::2].shape)):
            wanted[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = True
        wanted[::2, ::2] = False
        return self._lattice[wanted]

    def cut(self, resized: NDArray[np.uint8], corners: Corners) -> NDArray[np.uint8]:
        side = self.input_px
        return np.stack([resized[top : top + side, left : left + side] for left, top in corners])

    def centres(self, corners: Corners) -> Points:
        """On the cart."""
        pixels: Points = (corners + self.input_px / 2) @ np.array([1, 1j])
        return self.resized.on_cart(pixels)

    @cached_property
    def _lattice(self) -> NDArray[np.int64]:
        lefts, tops = (
            np.linspace(0, side - self.input_px, 2 * math.ceil(side / self.input_px) - 1)
            for side in self.resized.size_wh
        )
        return np.stack(np.meshgrid(lefts, tops), 2).round().astype(np.int64)
