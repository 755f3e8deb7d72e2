"""The GPU back end: TensorRT, fed through pycuda."""

import importlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from edge_node.errors import InputError
from edge_node.inference.model import INPUT, OUTPUT, Model
from edge_node.inference.tensorrt_engine import BATCH, cached_plan, require_supported
from edge_node.settings import BackendName


class NoTensorRtError(Exception):
    """This machine lacks TensorRT, pycuda or a GPU."""


class TensorRt:
    name: BackendName = "tensorrt"

    def __init__(self, model: Model) -> None:
        try:
            trt = importlib.import_module("tensorrt")
            cuda = self._cuda = importlib.import_module("pycuda.driver")
        except ImportError as error:
            raise NoTensorRtError(str(error)) from error
        try:
            cuda.init()
            device = cuda.Device(0)
        except cuda.Error as error:
            raise NoTensorRtError(f"no usable GPU: {error}") from error
        require_supported(trt.__version__)
        self._turn = threading.Lock()  # several cameras share the engine, and its buffers
        self._gpu = device.retain_primary_context()
        with self._on_gpu():
            # Logger, runtime and engine must outlive the execution context.
            self._logger = trt.Logger(trt.Logger.ERROR)
            self._runtime = trt.Runtime(self._logger)
            gpu = f"{device.name()} {device.compute_capability()}"
            for rebuild in (False, True):  # a cached plan that does not load is damaged
                plan = cached_plan(trt, model, gpu, rebuild)
                self._engine = self._runtime.deserialize_cuda_engine(plan)
                if self._engine is not None:
                    break
            else:
                raise InputError(f"{model.folder}: TensorRT cannot load the engine that it built.")
            self._context = self._engine.create_execution_context()
            if self._context is None:
                raise InputError(f"{model.folder}: the GPU has too little free memory.")
            self._allocate(len(model.card.classes))

    def _allocate(self, classes: int) -> None:
        batch, *tile = self._engine.get_tensor_shape(INPUT)
        self._any_batch = batch < 0
        batch = BATCH if self._any_batch else batch
        self._stream = self._cuda.Stream()
        self._tiles = self._cuda.pagelocked_empty((batch, *tile), np.uint8)
        self._logits = self._cuda.pagelocked_empty((batch, classes), np.float32)
        self._gpu_tiles = self._cuda.mem_alloc(self._tiles.nbytes)
        self._gpu_logits = self._cuda.mem_alloc(self._logits.nbytes)
        _check(self._context.set_tensor_address(INPUT, int(self._gpu_tiles)), "take its input")
        _check(self._context.set_tensor_address(OUTPUT, int(self._gpu_logits)), "take its output")

    def logits(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        batch = len(self._tiles)
        with self._turn, self._on_gpu():
            parts = [self._run(tiles[at : at + batch]) for at in range(0, len(tiles), batch)]
        return np.concatenate(parts)

    def _run(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        self._tiles[: len(tiles)] = tiles
        sent = self._tiles[: len(tiles)] if self._any_batch else self._tiles
        _check(self._context.set_input_shape(INPUT, sent.shape), "take the batch")
        self._cuda.memcpy_htod_async(self._gpu_tiles, sent, self._stream)
        _check(self._context.execute_async_v3(self._stream.handle), "run")
        self._cuda.memcpy_dtoh_async(self._logits, self._gpu_logits, self._stream)
        self._stream.synchronize()
        return np.array(self._logits[: len(tiles)])

    @contextmanager
    def _on_gpu(self) -> Iterator[None]:
        """A CUDA context is current per thread, and ours is used from more than one."""
        self._gpu.push()
        try:
            yield
        finally:
            self._gpu.pop()


def _check(succeeded: bool, action: str) -> None:
    if not succeeded:
        raise RuntimeError(f"the TensorRT engine refused to {action}")
