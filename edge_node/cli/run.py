from pathlib import Path
from typing import Annotated

from typer import Option

from edge_node.cli.options import Models, shelf_for
from edge_node.cli.terminal import stop_on_signal
from edge_node.errors import InputError


def run(
    config: Annotated[Path, Option(metavar="FILE", help="The cart's settings.")],
    model: Models = None,
) -> None:
    """Survey live, with a camera and gpsd, until Ctrl-C."""
    from edge_node.camera.live import LiveCamera
    from edge_node.node.live import run_live
    from edge_node.settings import Settings, read_toml

    settings = read_toml(config, Settings)
    if not settings.camera:
        raise InputError(f'{config}: names no camera. Add [camera] with source = "/dev/video0".')
    camera = LiveCamera(settings.camera)
    shelf = shelf_for(model, settings, config)
    outbox = config.parent / Path(settings.link.outbox).expanduser()
    run_live(camera, shelf, settings, outbox, stop_on_signal())
