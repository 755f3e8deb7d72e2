"""Building TensorRT engines. Precision lives in the graph, so one builder serves 10.3 to 11."""

import hashlib
import logging
from pathlib import Path
from types import ModuleType

from edge_node.errors import InputError
from edge_node.files import cache_folder, write_whole
from edge_node.inference.model import INPUT, Model

OLDEST = (10, 3)
BATCH = 16
WORKSPACE_BYTES = 1 << 30
log = logging.getLogger(__name__)


def require_supported(version: str) -> None:
    if tuple(map(int, version.split(".")[:2])) < OLDEST:
        raise InputError(
            f"TensorRT {version} is too old: 10.3 (JetPack 6.1) is the oldest that works."
        )


def build_plan(trt: ModuleType, graph: Path) -> bytes:
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(graph)):
        causes = "; ".join(str(parser.get_error(n)) for n in range(parser.num_errors))
        raise InputError(f"{graph}: TensorRT cannot read this graph: {causes}")
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    batch, *tile = network.get_input(0).shape
    if batch < 0:
        profile = builder.create_optimization_profile()
        profile.set_shape(INPUT, (1, *tile), (BATCH, *tile), (BATCH, *tile))
        config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise InputError(f"{graph}: TensorRT could not build an engine; its own log says why.")
    return bytes(plan)


def cached_plan(trt: ModuleType, model: Model, gpu: str, rebuild: bool = False) -> bytes:
    """A plan serves one graph, one TensorRT version and one kind of GPU."""
    key = hashlib.sha256(f"{model.card.graph_sha256} {trt.__version__} {gpu} {BATCH}".encode())
    path = cache_folder() / f"{key.hexdigest()[:24]}.plan"
    if rebuild or not path.exists():
        log.info("Building a TensorRT engine for %s; this can take minutes.", model.card.name)
        write_whole(path, build_plan(trt, model.graph))
    return path.read_bytes()
