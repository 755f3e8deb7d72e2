"""A frame of a video or a stream, as its decoder left it."""

from dataclasses import dataclass

import av
import numpy as np
from numpy.typing import NDArray

from edge_node.inference.images import resize


@dataclass(frozen=True)
class Decoded:
    frame: av.VideoFrame

    @property
    def size_wh(self) -> tuple[int, int]:
        return self._turned((self.frame.width, self.frame.height))

    def grey(self, size_wh: tuple[int, int]) -> NDArray[np.uint8]:
        return self._as("gray", size_wh)

    def rgb(self, size_wh: tuple[int, int]) -> NDArray[np.uint8]:
        return self._as("rgb24", size_wh)

    def _as(self, form: str, size_wh: tuple[int, int]) -> NDArray[np.uint8]:
        pixels = np.asarray(self.frame.to_ndarray(format=form), np.uint8)
        return np.ascontiguousarray(np.rot90(resize(pixels, self._turned(size_wh)), self._turns))

    @property
    def _turns(self) -> int:
        """Quarter turns that a player would give the picture."""
        return round(self.frame.rotation / 90)

    def _turned(self, size_wh: tuple[int, int]) -> tuple[int, int]:
        return size_wh[::-1] if self._turns % 2 else size_wh
