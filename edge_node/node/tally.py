"""What a run has done so far, and where its time went."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Tally:
    frames: int = 0  # examined
    scored_frames: int = 0
    tiles: int = 0
    findings: int = 0
    unusable: Counter[str] = field(default_factory=Counter)
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Each stage is timed by one thread only. Together they exceed the whole."""
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - start

    def add(self, other: "Tally") -> None:
        self.frames += other.frames
        self.scored_frames += other.scored_frames
        self.tiles += other.tiles
        self.findings += other.findings
        self.unusable += other.unusable
        for stage, seconds in other.seconds.items():
            self.seconds[stage] += seconds
