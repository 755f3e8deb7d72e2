from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_node.cli.options import ModelFolder
from edge_node.cli.terminal import progress_bar
from edge_node.errors import InputError


def train(
    data: Annotated[Path, Argument(help="A folder of images for each class.")],
    recipe: Annotated[str, Option(metavar="R", help="A TOML file, or a built-in recipe's name.")],
    out: ModelFolder,
) -> None:
    """Fine-tune a model on labelled images."""
    from edge_node.training.dataset import read_dataset
    from edge_node.training.recipe import load_recipe

    dataset, plan = read_dataset(data), load_recipe(recipe)
    try:
        from edge_node.training import loop
    except ModuleNotFoundError as error:
        raise InputError(
            f'Training needs {error.name}. In the checkout, run: pip install ".[train]"'
        ) from error
    with progress_bar("Training") as progress:
        card = loop.train(dataset, plan, out, progress).card
    recall = card.accuracy["validation_mean_recall"]
    print(f"{out} knows {', '.join(card.classes)}; mean recall in validation is {recall:.3f}.")
