"""A stand-in for TensorRT's runtime and for pycuda, which computes with ONNX Runtime.

It shows that our calls come in a workable order, with the right sizes. It says nothing of a GPU.
"""

import threading
from types import SimpleNamespace

import numpy as np
import onnxruntime


class StandIn:
    def __init__(self):
        self.memory, self.queued, self.builds = {}, [], 0
        self._current = threading.local()
        context = SimpleNamespace(push=lambda: self._push(1), pop=lambda: self._push(-1))
        self.cuda = SimpleNamespace(
            Error=RuntimeError,
            init=lambda: None,
            Device=lambda number: SimpleNamespace(
                name=lambda: "stand-in",
                compute_capability=lambda: (8, 7),
                retain_primary_context=lambda: context,
            ),
            Stream=lambda: SimpleNamespace(handle=7, synchronize=self._synchronize),
            pagelocked_empty=lambda shape, dtype: np.full(shape, 99, dtype),
            mem_alloc=self._allocate,
            memcpy_htod_async=lambda to, array, _: self._queue(self._upload, to, array),
            memcpy_dtoh_async=lambda array, source, _: self._queue(self._download, array, source),
        )
        logger = type("Logger", (), {"ERROR": 1, "__init__": lambda self, level: None})
        self.tensorrt = SimpleNamespace(
            __version__="10.3.0",
            Logger=logger,
            Runtime=lambda _: SimpleNamespace(deserialize_cuda_engine=self._engine),
        )

    def build_plan(self, trt, graph):
        self.builds += 1
        return b"plan" + graph.read_bytes()

    def _push(self, step):
        self._current.depth = getattr(self._current, "depth", 0) + step

    def _queue(self, action, *arguments):
        assert getattr(self._current, "depth", 0) == 1, "no CUDA context in this thread"
        self.queued.append(lambda: action(*arguments))
        return True

    def _synchronize(self):
        while self.queued:
            self.queued.pop(0)()

    def _allocate(self, size):
        address = 0x1000 * (len(self.memory) + 1)
        self.memory[address] = np.zeros(size, np.uint8)
        return address

    def _upload(self, address, array):
        self.memory[address][: array.nbytes] = array.view(np.uint8).ravel()

    def _download(self, array, address):
        array.view(np.uint8).ravel()[:] = self.memory[address][: array.nbytes]

    def _engine(self, plan):
        if not plan.startswith(b"plan"):
            return None
        session = onnxruntime.InferenceSession(plan[4:])
        shape = [side if isinstance(side, int) else -1 for side in session.get_inputs()[0].shape]
        addresses, shapes = {}, {}

        def compute(tiles_shape):
            tiles = self.memory[addresses["tiles"]][: np.prod(tiles_shape)].reshape(tiles_shape)
            self._upload(addresses["logits"], session.run(None, {"tiles": tiles})[0])

        context = SimpleNamespace(
            set_tensor_address=lambda name, address: not addresses.update({name: address}),
            set_input_shape=lambda name, size: not shapes.update({name: size}),
            execute_async_v3=lambda stream: stream == 7 and self._queue(compute, shapes["tiles"]),
        )
        return SimpleNamespace(
            get_tensor_shape=lambda name: shape, create_execution_context=lambda: context
        )
