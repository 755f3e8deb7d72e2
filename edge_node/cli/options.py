"""Options that more than one command takes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edge_node.errors import InputError

if TYPE_CHECKING:
    from edge_node.gnss.fix import Fix
    from edge_node.node.models import Choice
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
ModelName = Annotated[str, Argument(metavar="MODEL", help="A model folder, or `starter`.")]
LABELLED = "A folder of images for each class, or a CSV file with path and label."
LabelledData = Annotated[Path, Argument(help=LABELLED)]
Rater = Annotated[str | None, Option(metavar="NAME", help="Whose labels count, of several.")]
Config = Annotated[Path | None, Option("--config", metavar="FILE", help="The cart's settings.")]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="TABLE.KEY=VALUE", help="Change the recipe: training.epochs=3."),
]
TrackFile = Annotated[
    Path | None, Option("--track", metavar="FILE", help="Positions from an NMEA, GPX or CSV log.")
]
Start = Annotated[
    str | None,
    Option("--start", metavar="UTC", help="The first frame's time: 2026-06-24T02:00:00.5Z."),
]


def fixes_from(track: Path | None) -> "list[Fix] | None":
    if not track:
        return None
    from edge_node.gnss.logs import read_log

    if not (fixes := read_log(track)):
        raise InputError(f"{track}: holds no valid fix. Check that the receiver had a lock.")
    return fixes


def utc_from(text: str | None) -> float | None:
    from edge_node.utc import parse_utc

    if not text:
        return None
    try:
        utc = parse_utc(text.strip())
    except (ValueError, OverflowError):
        utc = 0
    if not 3e8 < utc < 4e9 or ":" not in text:
        raise InputError(f"--start {text}: not a time. Write it as 2026-06-24T02:00:00.5Z.")
    return utc


def settings_from(config: Path | None) -> "Settings":
    from edge_node.settings import Settings, read_toml

    return read_toml(config, Settings) if config else Settings()


def models_for(
    names: list[str] | None, settings: "Settings", config: Path | None, variety: str = ""
) -> "Choice":
    """`--model` replaces all that the settings name, which count from their file's folder."""
    import msgspec

    from edge_node.node.models import Choice

    if names:
        named = msgspec.structs.replace(settings.inference, models=tuple(names), varieties={})
        return Choice(named, Path.cwd())
    return Choice(settings.inference, config.absolute().parent if config else Path.cwd(), variety)
