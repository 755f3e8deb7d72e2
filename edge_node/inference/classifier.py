"""A model on the back end that this machine offers."""

import logging
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from edge_node.errors import InputError
from edge_node.inference.model import Model
from edge_node.inference.onnx_runtime import OnnxRuntime
from edge_node.inference.tensorrt import NoTensorRtError, TensorRt
from edge_node.settings import BackendName

REFERENCE_TOLERANCE = 0.05  # in logits: far above rounding, far below a wrong graph or layout
log = logging.getLogger(__name__)


class Backend(Protocol):
    name: str

    def logits(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        """(n, side, side, 3) RGB tiles to (n, classes), batched as suits the back end."""


class Classifier:
    def __init__(self, model: Model, backend: BackendName = "auto") -> None:
        self.card = model.card
        self.backend = _open_backend(model, backend)
        logits = self.backend.logits(model.reference_tiles())
        shapes = {(len(self.card.reference_logits), len(row)) for row in self.card.reference_logits}
        if not (
            shapes == {logits.shape} == {(len(logits), len(self.card.classes))}
            and np.allclose(logits, self.card.reference_logits, 0.01, REFERENCE_TOLERANCE)
        ):
            raise InputError(
                f"{model.folder}: on {self.backend.name} the model does not give the reference "
                "outputs on its card, so its scores cannot be trusted. Make the model again, or "
                "use another back end."
            )

    def probabilities(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        logits = self.backend.logits(tiles) / self.card.temperature
        if not np.isfinite(logits).all():
            raise InputError(f"{self.card.name}: the model gave scores that are not numbers.")
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return np.asarray(odds / odds.sum(1, keepdims=True))

    def of_symptoms(self, probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
        """The columns of the classes that are flagged."""
        return probabilities[:, [self.card.classes.index(name) for name in self.card.symptoms]]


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
