"""A model on the back end that this machine offers."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from edge_node.errors import InputError
from edge_node.inference.images import read_input
from edge_node.inference.model import Card, Model
from edge_node.inference.onnx_runtime import OnnxRuntime
from edge_node.inference.readings import Readings
from edge_node.inference.tensorrt import NoTensorRtError, TensorRt
from edge_node.settings import BackendName
from edge_node.threads import ahead, each

BATCH = 32
REFERENCE_TOLERANCE = 0.05  # in logits: far above rounding, far below a wrong graph or layout
log = logging.getLogger(__name__)


class Backend(Protocol):
    name: BackendName

    def logits(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        """(n, side, side, 3) RGB tiles to (n, classes), batched as suits the back end."""


class Classifier:
    def __init__(self, model: Model, backend: BackendName = "auto") -> None:
        self.card, self._model = model.card, model
        self.backend = self._checked(backend)

    def reopen(self) -> None:
        """After a failure, on the same kind of back end."""
        self.backend = self._checked(self.backend.name)

    def _checked(self, name: BackendName) -> Backend:
        model, backend = self._model, _open_backend(self._model, name)
        logits = backend.logits(model.reference_tiles())
        shapes = {(len(self.card.reference_logits), len(row)) for row in self.card.reference_logits}
        if not (
            shapes == {logits.shape} == {(len(logits), len(self.card.classes))}
            and np.allclose(logits, self.card.reference_logits, 0.01, REFERENCE_TOLERANCE)
        ):
            raise InputError(
                f"{model.folder}: on {backend.name} the model does not give the reference "
                "outputs on its card, so its scores cannot be trusted. Make the model again, or "
                "use another back end."
            )
        return backend

    def logits(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        logits = self.backend.logits(tiles)
        if not np.isfinite(logits).all():
            raise InputError(f"{self.card.name}: the model gave scores that are not numbers.")
        return logits

    def readings(self, tiles: NDArray[np.uint8]) -> Readings:
        return Readings(self.card, self.logits(tiles))

    def each_of(self, paths: Sequence[Path]) -> Iterator[tuple[Path, NDArray[np.uint8], Readings]]:
        images = read_each(paths, self.card)
        for batch in ahead(iter(lambda: list(islice(images, BATCH)), []), 1):
            logits = self.logits(np.stack([image for _, image in batch]))
            for (path, image), row in zip(batch, logits, strict=True):
                yield path, image, Readings(self.card, row[None])


def read_each(paths: Sequence[Path], card: Card) -> Iterator[tuple[Path, NDArray[np.uint8]]]:
    """Whole images, as the model takes them. An unreadable one is reported and left out."""

    def attempt(path: Path) -> list[tuple[Path, NDArray[np.uint8]]]:
        try:
            return [(path, read_input(path, card.input_wh, card.centre_crop))]
        except InputError as error:
            log.warning("Left out %s", error)
            return []

    for at in range(0, len(paths), BATCH):
        yield from chain(*each(attempt, paths[at : at + BATCH]))


def _open_backend(model: Model, wanted: BackendName) -> Backend:
    reason = "as the settings ask"
    if wanted != "onnxruntime":
        try:
            backend = TensorRt(model)
        except NoTensorRtError as error:
            if wanted == "tensorrt":
                raise InputError(
                    f"TensorRT was asked for, and is not available ({error}). Install TensorRT and "
                    'pycuda, or set backend = "onnxruntime" to run on the CPU.'
                ) from error
            reason = f"as TensorRT is not available: {error}"
        else:
            log.info("Model %s runs on tensorrt.", model.card.name)
            return backend
    log.info("Model %s runs on onnxruntime (CPU), %s.", model.card.name, reason)
    return OnnxRuntime(model.graph.read_bytes())
