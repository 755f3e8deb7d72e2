"""Frozen features of tiles, from an ImageNet network that is exported once and then kept."""

import hashlib
import logging

from edge_node.files import cache_folder, write_whole
from edge_node.inference.onnx_runtime import OnnxRuntime
from edge_node.labelling.pool import Embed
from edge_node.training.recipe import Network

log = logging.getLogger(__name__)


def open_features(plan: Network) -> Embed:
    path = cache_folder() / f"features-{hashlib.sha256(repr(plan).encode()).hexdigest()[:16]}.onnx"
    if not path.exists():
        from edge_node.training.network import export_features

        log.info("Preparing %s, this once.", plan.architecture)
        write_whole(path, export_features(plan.architecture, plan.pretrained, plan.input_px))
    return OnnxRuntime(path.read_bytes()).logits
