import logging
import tempfile
import threading
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

from edge_node.cli.options import scorers_for
from edge_node.cli.replay import run_replay
from edge_node.cli.terminal import LOG
from edge_node.errors import require_new

log = logging.getLogger(__name__)


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For the results.  [default: a new demo-N]")
    ] = None,
) -> None:
    """Drive a drawn field through the node and a logger."""
    from edge_node.camera.recordings import find_recordings
    from edge_node.link.receiver import open_receiver
    from edge_node.logger.store import Store
    from edge_node.node.replay import Replay
    from edge_node.simulation.drive import Drive
    from edge_node.simulation.recording import write_photos
    from edge_node.threads import alongside

    out = out or next(path for n in count(1) if not (path := Path(f"demo-{n}")).exists())
    require_new(out / "logger")
    drive = Drive(blind_s=(26.0, 29.5))
    sick = sum(plant.label != "healthy" for plant in drive.plants)
    log.info(
        "Drawing a field of %d plants. %d are sick, some of them in a gap.", len(drive.plants), sick
    )
    warnings = LOG.remember_warnings()
    log.warning("This field is drawn, not real. Its lens is covered for a while, to show a gap.")
    with (
        tempfile.TemporaryDirectory() as card,
        open_receiver("tcp://127.0.0.1:*") as receiver,
        closing(Store(out / "logger")) as store,
    ):
        write_photos(drive, Path(card) / "DCIM")
        scorers = scorers_for(["starter"], drive.settings, None)
        recordings = find_recordings([Path(card)])
        job = Replay(recordings, scorers, drive.settings, out, publish=receiver.endpoint)
        with alongside(threading.Event(), partial(receiver.serve, store.commit)):
            run_replay(job, warnings)
        print(
            f"The logger received {len(store.season().findings)} findings. To list them: "
            f"edge-node export {out / 'logger'} --out {out / 'crew.csv'}"
        )
