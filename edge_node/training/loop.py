"""Fine-tune a timm network on a data set, and export it as a model folder."""

import copy
import logging
import math
import warnings
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np
import onnx
import timm
import torch
from numpy.typing import NDArray
from safetensors.torch import save

from edge_node.errors import InputError
from edge_node.inference.images import read_tile
from edge_node.inference.importing import Normalisation, import_network
from edge_node.inference.model import WEIGHTS, Card, Model, require_free
from edge_node.training.dataset import Dataset, Examples, vary
from edge_node.training.recipe import Recipe, Training

OPSET = 18  # TensorRT 10.3 reads 17 to 20
log = logging.getLogger(__name__)


def train(data: Dataset, recipe: Recipe, folder: Path, progress: Callable[[float], None]) -> Model:
    require_free(folder)
    settings = recipe.training
    facts = msgspec.structs.asdict(recipe.facts) | {
        "name": folder.resolve().name,
        "classes": data.classes,
        "input_px": settings.input_px,
    }
    try:
        msgspec.convert(facts, Card)
    except msgspec.ValidationError as error:
        raise InputError(f"The recipe does not fit the data: {error}. Set `healthy`.") from error
    if not timm.is_model(settings.architecture):
        raise InputError(f"timm has no architecture `{settings.architecture}`. Correct the recipe.")

    torch.manual_seed(settings.seed)
    network = timm.create_model(
        settings.architecture, pretrained=settings.pretrained, num_classes=len(data.classes)
    )
    network, accuracy = _fit(network, data, settings, progress)
    facts["accuracy"] = {"validation_mean_recall": round(accuracy, 4)}
    model = import_network(_export(network, settings.input_px), folder, facts)
    weights = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    (folder / WEIGHTS).write_bytes(save(weights, {"architecture": settings.architecture}))
    return model


def _fit(
    network: torch.nn.Module, data: Dataset, settings: Training, progress: Callable[[float], None]
) -> tuple[torch.nn.Module, float]:
    """The network at its best epoch, on the CPU, and its mean recall on the validation images."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    rng = np.random.default_rng(settings.seed)
    batches = math.ceil(len(data.train) / settings.batch)
    steps = settings.epochs * batches
    optimiser = torch.optim.AdamW(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (0.05 * steps + 1), 1 - step / steps)
    )
    best = (network, -1.0)
    for epoch in range(settings.epochs):
        network.train()
        for number, chosen in enumerate(np.array_split(rng.permutation(len(data.train)), batches)):
            paths, labels = zip(*(data.train[index] for index in chosen), strict=True)
            tiles = [
                vary(read_tile(path, settings.input_px), rng, settings.colour_jitter)
                for path in paths
            ]
            loss = torch.nn.functional.cross_entropy(
                network(_normalised(tiles, device)),
                torch.tensor(labels, device=device),
                label_smoothing=settings.label_smoothing,
            )
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            schedule.step()
            progress((epoch * batches + number + 1) / steps)
        recall = _mean_recall(network.eval(), data.validation, settings, device)
        log.info("Epoch %d: mean recall on the validation images is %.3f.", epoch + 1, recall)
        if recall >= best[1]:
            best = (copy.deepcopy(network).cpu(), recall)
    return best


@torch.inference_mode()
def _mean_recall(
    network: torch.nn.Module, examples: Examples, settings: Training, device: str
) -> float:
    answers: list[int] = []
    for at in range(0, len(examples), settings.batch):
        tiles = [
            read_tile(path, settings.input_px) for path, _ in examples[at : at + settings.batch]
        ]
        answers += network(_normalised(tiles, device)).argmax(1).tolist()
    labels = np.array([label for _, label in examples])
    return float(np.mean([np.mean(np.array(answers)[labels == n] == n) for n in set(labels)]))


def _normalised(tiles: list[NDArray[np.uint8]], device: str) -> torch.Tensor:
    usual = Normalisation()
    mean, std = (torch.tensor(values, device=device) * 255 for values in (usual.mean, usual.std))
    return ((torch.from_numpy(np.stack(tiles)).to(device) - mean) / std).permute(0, 3, 1, 2)


def _export(network: torch.nn.Module, input_px: int) -> onnx.ModelProto:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # torch's, about its own insides
        program = torch.onnx.export(
            network,
            (torch.zeros(2, 3, input_px, input_px),),
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    exported: onnx.ModelProto = program.model_proto
    for node in exported.graph.node:  # these hold stack traces, with the trainer's own paths
        del node.metadata_props[:]
    return exported
