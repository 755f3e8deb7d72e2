"""Labelled images in class folders, and the variations that training draws from them."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_node.errors import InputError
from edge_node.inference.images import images_under, resize

Examples = list[tuple[Path, int]]
NEIGHBOURS = 4  # consecutive shots are often of one plant, so they are held out together


@dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    train: Examples
    validation: Examples


def read_dataset(folder: Path) -> Dataset:
    """FOLDER/CLASS/ or FOLDER/train/CLASS/, less a fifth unless there is a FOLDER/val/CLASS/."""
    train = _class_folders(folder / "train" if (folder / "train").is_dir() else folder)
    if (folder / "train").is_dir() and (folder / "val").is_dir():
        validation = _class_folders(folder / "val")
        if unknown := sorted(validation.keys() - train.keys()):
            raise InputError(f"{folder}: val has the classes {unknown}, which train lacks.")
    else:
        splits = {name: hold_out(paths) for name, paths in train.items()}
        train, validation = ({name: parts[n] for name, parts in splits.items()} for n in (0, 1))
        if few := [name for name, paths in validation.items() if not paths]:
            raise InputError(f"{folder}: {few} have too few images. Each class needs five or more.")
    classes = tuple(train)

    def examples(images: dict[str, list[Path]]) -> Examples:
        return [(path, classes.index(name)) for name, paths in images.items() for path in paths]

    return Dataset(classes, examples(train), examples(validation))


def hold_out(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """Four fifths to train on, and a fifth to validate on."""
    run = max(1, min(NEIGHBOURS, len(paths) // 5))
    held = [number // run % 5 == 4 for number in range(len(paths))]
    return (
        [path for path, out in zip(paths, held, strict=True) if not out],
        [path for path, out in zip(paths, held, strict=True) if out],
    )


def _class_folders(folder: Path) -> dict[str, list[Path]]:
    folders = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    classes = {path.name: images for path in folders if (images := images_under(path))}
    if len(classes) < 2:
        raise InputError(f"{folder}: needs a folder of images for each of two or more classes.")
    return classes


def vary(tile: NDArray[np.uint8], rng: np.random.Generator, jitter: float) -> NDArray[np.uint8]:
    """The same ground from another direction, in other light, through a coarser camera."""
    side = len(tile)
    if rng.random() < 0.3:
        coarse = int(side * rng.uniform(0.35, 0.9))
        tile = resize(resize(tile, (coarse, coarse)), (side, side))
    turned = np.rot90(tile, int(rng.integers(4)))
    return relight(np.ascontiguousarray(turned[:: rng.choice([-1, 1])]), rng, jitter)


def relight(image: NDArray[np.uint8], rng: np.random.Generator, jitter: float) -> NDArray[np.uint8]:
    exposure, saturation = 1 + rng.uniform(-jitter, jitter, 2)
    balance = 1 + rng.uniform(-jitter, jitter, (3, 1)) / 3
    mix = exposure * balance * (saturation * np.eye(3) + (1 - saturation) / 3)
    haze = np.full((3, 1), rng.uniform(-60, 60) * jitter)
    return np.asarray(cv2.transform(image, np.hstack([mix, haze])))
