import logging
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from edge_node.cli.options import Models, shelf_for
from edge_node.cli.terminal import LOG, progress_bar, stop_on_signal
from edge_node.errors import InputError

if TYPE_CHECKING:
    from edge_node.node.replay import Replay

log = logging.getLogger(__name__)


def replay(
    recording: Annotated[
        list[Path], Argument(help="A video, a folder of photographs, or a card's DCIM folder.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Where the results go.")],
    model: Models = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="The cart's settings.")] = None,
    track: Annotated[
        Path | None, Option(metavar="FILE", help="Positions from an NMEA, GPX or CSV log.")
    ] = None,
    start: Annotated[
        str | None, Option(metavar="UTC", help="The first frame's time: 2026-06-24T02:00:00.5Z.")
    ] = None,
    field: Annotated[
        Path | None,
        Option(metavar="FILE", help="An earlier replay's field.json, to keep its rows."),
    ] = None,
    exhaustive: Annotated[
        bool, Option("--exhaustive", help="Score every tile of every frame.")
    ] = False,
    scores: Annotated[
        Path | None, Option(metavar="FILE", help="Write each tile's scores as CSV.")
    ] = None,
    publish: Annotated[
        str | None, Option(metavar="ENDPOINT", help="Send the results to a logger as well.")
    ] = None,
) -> None:
    """Find the abnormal plants in a recording."""
    from edge_node.camera.recordings import find_recordings
    from edge_node.gnss.logs import read_log
    from edge_node.node.replay import Replay
    from edge_node.reports.results import read_field
    from edge_node.settings import Settings, read_toml

    warnings = LOG.remember_warnings()
    settings = read_toml(config, Settings) if config else Settings()
    fixes = read_log(track) if track else None
    if fixes == []:
        raise InputError(f"{track}: holds no valid fix. Check that the receiver had a lock.")
    start_utc = _utc(start) if start else None
    recordings = find_recordings(recording)
    saved = read_field(field) if field else None
    scorers = shelf_for(model, settings, config).for_variety(saved.variety if saved else "")
    if not config:
        log.warning(
            "No --config: taking the swath as %s m, the image's top as forward, the antenna as "
            "over the camera, and fixes as good to %s m.",
            settings.rig.swath_m,
            settings.gnss.accuracy_m,
        )
    job = Replay(
        recordings, scorers, settings, out, fixes, start_utc, exhaustive, scores, publish, saved
    )
    run_replay(job, warnings, stop_on_signal())


def run_replay(job: "Replay", warnings: list[str], stop: threading.Event) -> None:
    from edge_node.node.replay import OUTBOX
    from edge_node.reports.results import REPORT

    with progress_bar("Replaying") as progress:
        summary = job.run(warnings, progress, stop)
    unplaced = summary.findings_without_position
    print(
        f"{summary.findings} abnormal plants{f' ({unplaced} without a position)' * bool(unplaced)} "
        f"in {summary.driven_m:.1f} m of driving; {summary.seen_m2:.1f} m² seen, "
        f"{summary.gap_m2:.1f} m² of gaps.\n"
        f"{summary.tiles} tiles on {summary.backend} in {summary.timings['total_s']:.1f} s.\n"
        f"Open {job.out / REPORT}"
    )
    if summary.undelivered:
        log.warning(
            "%d messages have not reached the logger. When it runs: edge-node send %s --to %s",
            *(summary.undelivered, job.out / OUTBOX, job.publish),
        )
    if summary.undelivered or stop.is_set():
        raise Exit(1)


def _utc(text: str) -> float:
    from edge_node.utc import parse_utc

    try:
        utc = parse_utc(text.strip())
    except (ValueError, OverflowError):
        utc = 0
    if not 3e8 < utc < 4e9 or ":" not in text:
        raise InputError(f"--start {text}: not a time. Write it as 2026-06-24T02:00:00.5Z.")
    return utc
