"""Recordings through the pipeline, into a folder of results."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import msgspec

from edge_node.camera.recordings import Recording
from edge_node.errors import InputError, require_new
from edge_node.gnss.fix import Fix
from edge_node.gnss.track import Track
from edge_node.link.messages import VERSION, Body, Envelope
from edge_node.link.sender import Sender, open_sender
from edge_node.logger.store import STORE, Store
from edge_node.node.models import Scorer, backend_name
from edge_node.node.pipeline import Pipeline, Watcher
from edge_node.node.scores import ScoreTable
from edge_node.node.tally import Tally
from edge_node.reports.results import FILES, Summary, write_results
from edge_node.season.entries import Edit, Field
from edge_node.settings import Settings
from edge_node.survey.view import Step, View
from edge_node.utc import format_utc

OUTBOX = "outbox.sqlite"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replay:
    recordings: Sequence[Recording]
    scorers: Sequence[Scorer]
    settings: Settings
    out: Path
    fixes: Sequence[Fix] | None = None  # in place of the recordings' own
    start_utc: float | None = None
    exhaustive: bool = False
    scores: Path | None = None
    publish: str | None = None
    field: Field | None = None  # saved by an earlier replay

    def run(
        self, warnings: list[str], progress: Callable[[float], None], stop: threading.Event
    ) -> Summary:
        """`warnings` is kept up to date by the caller, and goes into the results."""
        started = time.perf_counter()
        track = self._checked_track()
        self._check_tiles()
        require_new(*(self.out / name for name in (*FILES, STORE, OUTBOX)), self.scores)
        with ExitStack() as stack:
            sender, table, total = None, None, Tally()
            if self.publish:
                opened = open_sender(self.out / OUTBOX, self.publish, self.settings.link.node)
                sender = stack.enter_context(opened)
            if self.scores:
                self.scores.parent.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(self.scores.open("x", encoding="utf-8", newline=""))
                table = ScoreTable(file, self.scorers)
            store = stack.enter_context(closing(Store(self.out)))
            pipeline = Pipeline(
                self.settings,
                self.scorers,
                self._publisher(store, sender, stop),
                self.exhaustive,
                table,
            )
            if self.field:
                changes = msgspec.to_builtins(self.field)
                store.enter([Edit(id="saved-field", field=self.field.id, changes=changes)])
            watcher = _Progress(progress, sum(each.duration_s + 1 for each in self.recordings))
            for recording in takewhile(lambda _: not stop.is_set(), self.recordings):
                accuracy_m = self.settings.gnss.accuracy_m
                frames = recording.frames(self.start_utc, track, accuracy_m, self.exhaustive)
                frames = takewhile(lambda _: not stop.is_set(), frames)
                identity, field = _identity(recording), self.field.id if self.field else None
                total.add(pipeline.run(self._run_id(identity), frames, watcher, field, identity))
                watcher.done_s += recording.duration_s + 1
            progress(1)
            if stop.is_set():
                log.warning("The replay was stopped early. These results are of its first part.")
            if total.unusable:
                faults = ", ".join(f"{count} {fault}" for fault, count in total.unusable.items())
                log.warning("Frames that could not be judged: %s.", faults)
            seconds = total.seconds | {"total": time.perf_counter() - started}
            summary = Summary(
                frames=total.frames,
                scored_frames=total.scored_frames,
                unusable_frames=dict(total.unusable),
                tiles=total.tiles,
                backend=backend_name(self.scorers),
                models={scorer.judge.name: scorer.judge.threshold for scorer in self.scorers},
                undelivered=sender.drain() if sender else 0,
                timings={f"{stage}_s": round(spent, 3) for stage, spent in seconds.items()},
                warnings=warnings,
            )
            return write_results(self.out, store.season().rounds(), store.photo, summary)

    def _publisher(
        self, store: Store, sender: Sender | None, stop: threading.Event
    ) -> Callable[[Sequence[Body]], None]:
        def publish(bodies: Sequence[Body]) -> None:
            store.commit([Envelope(VERSION, self.settings.link.node, body) for body in bodies])
            # What an early stop flushes is cut short, and would take the ids of the whole.
            if sender and not stop.is_set():
                sender.publish(bodies)

        return publish

    def _check_tiles(self) -> None:
        """Before anything is written."""
        pictures = (frame.picture for frame in self.recordings[0].frames(None, None, 1, False))
        if first := next(filter(None, pictures), None):
            for scorer in self.scorers:
                scorer.tiling(View(self.settings.rig, first.size_wh))

    def _checked_track(self) -> Track | None:
        if self.start_utc and len(self.recordings) > 1:
            raise InputError(
                f"`--start` dates one recording, and there are {len(self.recordings)}, such as "
                f"{_name(self.recordings[0])} and {_name(self.recordings[1])}. Replay each alone."
            )
        if self.fixes is None:
            for recording in self.recordings:
                if not recording.fixes:
                    log.warning(
                        "%s has no camera GPS fix, so its findings have no positions. `--track` "
                        "takes them from a receiver's log.",
                        _name(recording),
                    )
            return None
        track = Track(self.fixes, self.settings.gnss.accuracy_m)
        misses = [miss for each in self.recordings if (miss := self._miss(each, track))]
        if len(misses) == len(self.recordings):
            raise InputError(misses[0])
        for miss in misses:
            log.warning("%s", miss)
        return track

    def _miss(self, recording: Recording, track: Track) -> str | None:
        """Why the track says nothing about a recording."""
        if not recording.timed:
            return f"{_name(recording)}: the photographs have no times for a track to match."
        start = self.start_utc or recording.start_utc
        if start is None:
            return (
                f"{_name(recording)} does not say when it was taken in UTC, so the track cannot be "
                "matched to it. Give its first frame's time with `--start`."
            )
        if not (self.start_utc or recording.by_gps):
            return (
                f"{_name(recording)} has only the camera's own clock, and any error in it moves "
                f"every plant. If that clock is right, give `--start {format_utc(start)}`."
            )
        end = start + recording.duration_s
        if track.at(start) or any(start <= utc <= end for utc in track.times):
            return None
        return (
            f"{_name(recording)} ({format_utc(start)} to {format_utc(end)}) does not overlap the "
            f"track ({format_utc(track.times[0])} to {format_utc(track.times[-1])}). Check that "
            "both are of one drive and in UTC, or correct the recording's time with `--start`."
        )

    def _run_id(self, recording: str) -> str:
        """The same for the same work, so that publishing it again adds nothing to a logger."""
        models = [(scorer.judge, scorer.classifier.card.graph_sha256) for scorer in self.scorers]
        settings = (self.settings.rig, self.settings.field, self.settings.gnss.accuracy_m)
        work = (recording, models, settings, self.start_utc, self.exhaustive, self.fixes)
        return hashlib.sha256(repr(work).encode()).hexdigest()[:10]


@dataclass
class _Progress(Watcher):
    show: Callable[[float], None]
    whole_s: float
    done_s: float = 0.0

    def followed(self, step: Step) -> None:
        self.show((self.done_s + step.clock_s) / self.whole_s)


def _identity(recording: Recording) -> str:
    """It outlasts copying and renaming."""
    sizes = repr([path.stat().st_size for path in recording.paths])
    with recording.paths[0].open("rb") as file:
        return hashlib.sha256(sizes.encode() + file.read(2**20)).hexdigest()[:16]


def _name(recording: Recording) -> str:
    first, *others = recording.paths
    return f"{first} (with {len(others)} more files)" if others else str(first)
