"""A classifier that needs no training, for dyed plants."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write_colour_rule(
    path: Path,
    colour: tuple[float, float, float] = (1, -2, 1),
    batch: int | str = "n",
    side: int | str = 56,
    softmax: bool = False,
) -> Path:
    """An ONNX classifier, as torchvision would export one, for the share of a colour in a tile."""
    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    constants = {
        "mix": (np.array(colour) * std).reshape(1, 3, 1, 1) * 40,
        "bias": [(np.dot(colour, mean) - 0.35) * 40],
        "gain": [[0], [30]],
        "level": [0, -30 * 0.25],
    }
    nodes = [
        helper.make_node("Conv", ["image", "mix", "bias"], ["tint"]),
        helper.make_node("Sigmoid", ["tint"], ["mask"]),
        helper.make_node("GlobalAveragePool", ["mask"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["share"]),
        helper.make_node("Gemm", ["share", "gain", "level"], ["raw"], transB=1),
        helper.make_node("Softmax" if softmax else "Identity", ["raw"], ["scores"]),
    ]
    graph = helper.make_graph(
        nodes,
        "colour rule",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [batch, 3, side, side])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [batch, 2])],
        [numpy_helper.from_array(np.array(v, np.float32), name) for name, v in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path
