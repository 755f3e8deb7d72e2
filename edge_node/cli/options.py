"""Options that more than one command takes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from edge_node.node.models import Scorer
    from edge_node.settings import Settings

Models = Annotated[
    list[str] | None,
    Option(
        "--model",
        metavar="M",
        help="A model folder, or `starter`. Repeat it for several. Replaces the settings' models.",
    ),
]
ModelFolder = Annotated[Path, Option("--out", metavar="DIR", help="The new model folder.")]


def scorers_for(
    names: list[str] | None, settings: "Settings", config: Path | None
) -> "list[Scorer]":
    """A model that the settings name is found from the folder of their file."""
    from edge_node.inference.model import load_model
    from edge_node.node.models import open_scorers

    base = config.parent if config and not names else Path()
    models = [load_model(name, base) for name in names or settings.inference.models]
    return open_scorers(models, settings.inference)
