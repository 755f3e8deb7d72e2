"""Options that more than one command takes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from edge_node.node.models import Shelf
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


def shelf_for(names: list[str] | None, settings: "Settings", config: Path | None) -> "Shelf":
    """`--model` replaces all that the settings name, which count from their file's folder."""
    import msgspec

    from edge_node.node.models import Shelf

    if names:
        return Shelf(
            msgspec.structs.replace(settings.inference, models=names, varieties={}), Path()
        )
    return Shelf(settings.inference, config.parent if config else Path())
