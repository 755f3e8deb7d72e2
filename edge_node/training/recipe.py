"""A recipe: what to train, how, and what its card will say. The project's own are in models/."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from edge_node.bundled import MODELS
from edge_node.errors import InputError
from edge_node.inference.model import TILE_M, GroundSize
from edge_node.settings import Section, Threshold, read_toml

Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Training(Section, frozen=True):
    architecture: str
    pretrained: bool = True
    input_px: Annotated[int, Meta(ge=8, le=1024)] = 224
    epochs: Count = 10
    batch: Annotated[int, Meta(ge=2)] = 32
    learning_rate: Annotated[float, Meta(gt=0)] = 1e-3
    weight_decay: Share = 0.05
    label_smoothing: Share = 0.0
    colour_jitter: Share = 0.2
    seed: Annotated[int, Meta(ge=0)] = 0


class Facts(Section, frozen=True):
    """Copied to the card."""

    healthy: tuple[str, ...] = ("healthy",)
    tile_m: GroundSize = TILE_M
    symptom_m: GroundSize = TILE_M
    threshold: Threshold = 0.5
    origin: str = ""
    limits: str = ""


class Recipe(Section, frozen=True):
    training: Training
    facts: Facts = Facts()


def load_recipe(name: str) -> Recipe:
    bundled = {path.stem: path for path in MODELS.glob("*.toml")}
    path = bundled.get(name, Path(name))
    if not path.is_file():
        raise InputError(f"{name}: no such recipe. Give a TOML file, or one of {sorted(bundled)}.")
    return read_toml(path, Recipe)
