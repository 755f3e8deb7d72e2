import logging
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from edge_node.errors import InputError

BATCH = 16
log = logging.getLogger(__name__)


def classify(
    path: Annotated[list[Path], Argument(help="Images, or folders of them.")],
    model: Annotated[str, Option(metavar="M", help="A model folder, or `starter`.")],
) -> None:
    """Classify whole images, each as one tile, and print CSV."""
    import numpy as np

    from edge_node.inference.classifier import Classifier
    from edge_node.inference.images import images_under, read_tile
    from edge_node.inference.model import load_model
    from edge_node.reports.spreadsheet import Spreadsheet

    files = []
    for place in path:
        place.stat()  # says so if it is missing
        found = images_under(place) if place.is_dir() else [place]
        if not found:
            raise InputError(f"{place}: holds no images. Check the name.")
        files += found
    classifier = Classifier(load_model(model))
    card, sheet, unread = classifier.card, Spreadsheet(sys.stdout), 0
    sheet.write(["path", "label", "score", "abnormal", *(f"p_{name}" for name in card.classes)])
    for at in range(0, len(files), BATCH):
        tiles = []
        for file in files[at : at + BATCH]:
            try:
                tiles.append((file, read_tile(file, card.input_px)))
            except InputError as error:
                log.warning("Left out %s", error)
                unread += 1
        if not tiles:
            continue
        rows = classifier.probabilities(np.stack([tile for _, tile in tiles]))
        abnormal = classifier.of_symptoms(rows).sum(1).tolist()
        for (file, _), row, sick in zip(tiles, rows.tolist(), abnormal, strict=True):
            sheet.write([str(file), card.classes[row.index(max(row))], max(row), sick, *row])
    raise Exit(2 if unread else 0)
