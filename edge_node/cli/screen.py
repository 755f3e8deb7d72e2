from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_node.cli.options import Changes, Config, settings_from
from edge_node.cli.terminal import progress_bar, stop_on_signal
from edge_node.errors import InputError, require_new


def screen(
    model: Annotated[Path, Argument(help="The model folder that gains the screen.")],
    recording: Annotated[
        list[Path] | None, Argument(help="Recordings with some sick plants.")
    ] = None,
    tiles: Annotated[
        Path | None, Option(metavar="DIR", help="Images that are each one tile.")
    ] = None,
    config: Config = None,
    set_: Changes = None,
) -> None:
    """Speed a model up with a small one that clears plainly healthy tiles. It needs no labels."""
    from itertools import chain

    from edge_node.camera.recordings import find_recordings
    from edge_node.inference.classifier import read_each
    from edge_node.inference.images import find_images
    from edge_node.inference.model import SCREEN, load_model
    from edge_node.training.harvest import harvest
    from edge_node.training.recipe import load_recipe

    loaded, recipe, settings = (
        load_model(str(model.absolute())),
        load_recipe("screen", set_ or ()),
        settings_from(config),
    )
    card = loaded.card
    require_new(model / SCREEN)
    if card.whole_photograph:
        raise InputError(f"{model}: judges whole photographs, and has no tiles to screen.")
    if not (recording or tiles):
        raise InputError("Give recordings, or a folder of tiles with --tiles.")
    files, recordings = (
        find_images([tiles] if tiles else []),
        find_recordings(recording) if recording else [],
    )

    from edge_node.training.screen import make_screen

    with progress_bar("Distilling") as progress:
        cut = harvest(
            recordings,
            settings if config else None,
            card.tile_m,
            card.input_px,
            lambda share: progress(share / 2),
        )
        images = chain((image for _, image in read_each(files, card)), (tile.image for tile in cut))
        made = make_screen(
            loaded, images, recipe, lambda share: progress((1 + share) / 2), stop_on_signal()
        )
    print(
        f"{card.name} has a screen. On held-out tiles it passes on "
        f"{made.card.accuracy['sick_kept']:.1%} of the sick tiles, and clears "
        f"{made.card.accuracy['others_cleared']:.1%} of the rest."
    )
