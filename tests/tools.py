"""What the tests share: running the command, a colour rule for a model, and scoring a drive."""

import csv
import io
import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import onnx
import shapely
from onnx import TensorProto, helper, numpy_helper
from pyproj import Geod
from scipy.optimize import linear_sum_assignment

from edge_node.link.messages import Envelope, Finding
from edge_node.logger.store import Store
from edge_node.simulation.drawing import draw_plant
from edge_node.simulation.sketch import Sketch
from edge_node.survey.photos import to_jpeg

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "edge_node"]
SKETCHED = Sketch(plants=[(1, 3.0)]).messages()
GEOD = Geod(ellps="WGS84")


def edge_node(*arguments, status=0):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def refusal(*arguments):
    """The one error message of a command that must refuse its input."""
    errors = edge_node(*arguments, status=2).stderr.split("Error: ")
    assert len(errors) == 2
    return errors[1]


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def wait_for(condition, seconds=60, every_s=0.03):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(every_s)


class Service:
    """A command in the background."""

    def __init__(self, arguments):
        self.process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True
        )
        self.log, self.ending = "", signal.SIGTERM
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        with self.process.stderr as lines:
            for line in lines:
                self.log += line

    def says(self, text, times=1):
        wait_for(lambda: self.log.count(text) >= times or not self._reader.is_alive())
        assert self.log.count(text) >= times, self.log

    def stop(self):
        self.process.send_signal(self.ending)
        status = self.process.wait(60)
        self._reader.join()
        assert (status, "Traceback" in self.log) == (0, False), self.log


@contextmanager
def service(*arguments, ready):
    started = Service(arguments)
    try:
        started.says(ready)
        yield started
    finally:
        started.process.kill()
        started.process.wait()


def write_colour_rule(path, colour=(1, -2, 1), batch="n", side=56, softmax=False):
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


def write_settings(path, drive, **tables):
    settings = msgspec.to_builtins(drive.settings)
    del settings["camera"]
    for name, keys in tables.items():
        settings[name] = settings.get(name, {}) | keys if isinstance(keys, dict) else keys
    path.write_bytes(msgspec.toml.encode(settings))
    return path


def a_finding(number=1, **changes):
    (finding,) = (m for m in SKETCHED if isinstance(m, Finding))
    return msgspec.structs.replace(finding, **{"id": f"run-{number:04d}"} | changes)


def a_photo():
    plant = draw_plant(np.random.default_rng(0), "virus")
    return to_jpeg(plant[..., :3], 80)


def keep(folder, *sketches, entries=()):
    """Puts sketched runs into a logger's store."""
    with closing(Store(folder)) as store:
        store.commit([Envelope(1, "cart", body) for each in sketches for body in each.messages()])
        store.enter(entries)


def stored_runs(folder):
    with closing(Store(folder)) as store:
        return list(store.season().ledger.runs.values())


def features(path):
    return json.loads(Path(path).read_text())["features"]


def ground(coverage, state):
    parts = [part for part in features(coverage) if part["properties"]["state"] == state]
    return shapely.union_all([shapely.geometry.shape(part["geometry"]) for part in parts])


@dataclass
class Match:
    plant: object
    finding: dict
    error_m: float


def match(drive, path):
    """Placed findings, each with the abnormal plant that it stands for, one to one."""
    plants = [plant for plant in drive.plants if plant.label != "healthy"]
    placed = [feature for feature in features(path) if feature["geometry"]]
    metres = np.array(
        [
            [GEOD.inv(*f["geometry"]["coordinates"], *drive.lat_lon(p.at)[::-1])[2] for p in plants]
            for f in placed
        ]
    ).reshape(len(placed), len(plants))
    pairs = zip(*linear_sum_assignment(metres**2), strict=True)
    return [Match(plants[j], placed[i]["properties"], metres[i, j]) for i, j in pairs]


def assert_each_plant_once(drive, path, within_m):
    abnormal = sum(plant.label != "healthy" for plant in drive.plants)
    matches = match(drive, path)
    assert len(features(path)) == len(matches) == abnormal >= 5
    assert max(pair.error_m for pair in matches) <= within_m
    assert all(pair.error_m <= pair.finding["accuracy_m"] for pair in matches)
    return matches
