"""The builder, on the real TensorRT-RTX; and the back end around it, on a stand-in."""

import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from edge_node.errors import InputError
from edge_node.inference import tensorrt_engine
from edge_node.inference.classifier import Classifier
from edge_node.inference.importing import import_network
from edge_node.inference.model import load_model
from edge_node.simulation.colour_rule import write_colour_rule
from tests.tensorrt_stand_in import StandIn
from tests.tools import refusal, write_settings


@pytest.fixture
def rtx():
    return pytest.importorskip("tensorrt_rtx_bindings", reason="TensorRT-RTX is for x86 Linux")


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    gpu = StandIn()
    monkeypatch.setitem(sys.modules, "tensorrt", gpu.tensorrt)
    monkeypatch.setitem(sys.modules, "pycuda", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "pycuda.driver", gpu.cuda)
    monkeypatch.setattr(tensorrt_engine, "build_plan", gpu.build_plan)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return gpu


def imported(folder, **graph):
    network = onnx.load(write_colour_rule(folder / "rule.onnx", **graph))
    facts = {"name": "rule", "classes": ["healthy", "dyed"], "healthy": ["healthy"]}
    return import_network(network, folder / "rule", facts)


def test_the_starter_builds_into_a_real_engine(rtx):
    model = load_model("starter")
    assert len(tensorrt_engine.build_plan(rtx, model.graph)) > model.graph.stat().st_size / 2


@pytest.mark.parametrize("graph", [{}, {"batch": 1}, {"softmax": True}])
def test_an_imported_model_builds_into_a_real_engine(rtx, tmp_path, graph):
    assert len(tensorrt_engine.build_plan(rtx, imported(tmp_path, **graph).graph)) > 1000


def test_the_real_parser_names_what_it_cannot_take(rtx, tmp_path):
    network = onnx.load(imported(tmp_path).graph)
    next(node for node in network.graph.node if node.op_type == "Sigmoid").op_type = "Mystery"
    onnx.save(network, tmp_path / "odd.onnx")
    with pytest.raises(InputError, match="Mystery"):
        tensorrt_engine.build_plan(rtx, tmp_path / "odd.onnx")


@pytest.mark.parametrize("batch", ["n", 3])
def test_on_the_stand_in_any_thread_gets_the_cpus_answers(stand_in, tmp_path, batch):
    model = imported(tmp_path, batch=batch)
    tiles = np.random.default_rng(0).integers(256, size=(37, 56, 56, 3), dtype=np.uint8)
    gpu = Classifier(model)
    answers = ThreadPoolExecutor().submit(gpu.logits, tiles).result()
    assert gpu.backend.name == "tensorrt"
    assert answers == pytest.approx(Classifier(model, "onnxruntime").logits(tiles), abs=1e-3)


def test_an_engine_is_built_once_and_again_when_damaged_or_stale(stand_in, tmp_path):
    model, builds = imported(tmp_path), []
    for change in (None, None, "damage", "upgrade"):
        if change == "damage":
            next((tmp_path / "cache/edge-node").iterdir()).write_bytes(b"junk")
        stand_in.tensorrt.__version__ = "11.0.0" if change == "upgrade" else "10.3.0"
        Classifier(model)
        builds.append(stand_in.builds)
    assert builds == [1, 1, 2, 3]


def test_an_old_tensorrt_is_refused(stand_in, tmp_path):
    stand_in.tensorrt.__version__ = "8.6.2"
    with pytest.raises(InputError, match="too old"):
        Classifier(imported(tmp_path))


def test_a_cart_that_asks_for_tensorrt_does_not_fall_back(recorded, dye, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    settings = write_settings(
        tmp_path / "c.toml", recorded.drive, inference={"backend": "tensorrt"}
    )
    assert "TensorRT was asked for" in refusal(
        "replay", recorded.photos, "--config", settings, "--model", dye, "--out", tmp_path / "out"
    )
