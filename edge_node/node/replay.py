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

from edge_node.camera.recordings import Recording
from edge_node.errors import InputError, require_new
from edge_node.gnss.fix import Fix
from edge_node.gnss.track import Track
from edge_node.link.messages import VERSION, Body, Envelope
from edge_node.link.sender import Sender, open_sender
from edge_node.logger.store import STORE, Store
from edge_node.node.models import Scorer, backend_name
from edge_node.node.pipeline import Pipeline
from edge_node.node.scores import ScoreTable
from edge_node.node.tally import Tally
from edge_node.reports.results import FILES, Summary, write_results
from edge_node.settings import Settings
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

    def run(
        self, warnings: list[str], progress: Callable[[float], None], stop: threading.Event
    ) -> Summary:
        """`warnings` is kept up to date by the caller, and goes into the results."""
        started = time.perf_counter()
        track = self._checked_track()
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
                self.settings, self.scorers, self._publisher(store, sender), self.exhaustive, table
            )
            whole_s, done_s = sum(each.duration_s + 1 for each in self.recordings), 0.0
            for recording in takewhile(lambda _: not stop.is_set(), self.recordings):
                accuracy_m = self.settings.gnss.accuracy_m
                frames = recording.frames(self.start_utc, track, accuracy_m, self.exhaustive)
                tally = pipeline.run(
                    self._run_id(recording),
                    takewhile(lambda _: not stop.is_set(), frames),
                    lambda step: progress((done_s + step.clock_s) / whole_s),  # noqa: B023
                )
                total.add(tally)
                done_s += recording.duration_s + 1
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
            return write_results(self.out, store.season(), summary)

    def _publisher(self, store: Store, sender: Sender | None) -> Callable[[Sequence[Body]], None]:
        def publish(bodies: Sequence[Body]) -> None:
            store.commit([Envelope(VERSION, self.settings.link.node, body) for body in bodies])
            if sender:
                sender.publish(bodies)

        return publish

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
        end = start + recording.duration_s
        if track.at(start) or any(start <= utc <= end for utc in track.times):
            return None
        return (
            f"{_name(recording)} ({format_utc(start)} to {format_utc(end)}) does not overlap the "
            f"track ({format_utc(track.times[0])} to {format_utc(track.times[-1])}). Check that "
            "both are of one drive and in UTC, or correct the recording's time with `--start`."
        )

    def _run_id(self, recording: Recording) -> str:
        """The same for the same work, so that publishing it again adds nothing to a logger."""
        models = [(scorer.judge, scorer.classifier.card.graph_sha256) for scorer in self.scorers]
        settings = (self.settings.rig, self.settings.field, self.settings.gnss.accuracy_m)
        files = [(path.name, path.stat().st_size) for path in recording.paths]
        work = (models, settings, files, self.start_utc, self.exhaustive, self.fixes)
        with recording.paths[0].open("rb") as file:
            return hashlib.sha256(repr(work).encode() + file.read(2**20)).hexdigest()[:10]


def _name(recording: Recording) -> str:
    first, *others = recording.paths
    return f"{first} (with {len(others)} more files)" if others else str(first)
