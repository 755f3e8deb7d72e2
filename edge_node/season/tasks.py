"""A task is one plant in one round, however often it was seen, with what the crew made of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, product
from typing import Literal

import numpy as np
from msgspec import Struct

from edge_node.link.messages import Finding
from edge_node.season.entries import Field, Judgement, Missed, Verdict
from edge_node.season.ledger import Ledger, RunLog
from edge_node.season.rows import Spot
from edge_node.survey.plants import SAME_PLANT, precise
from edge_node.survey.position import Position
from edge_node.survey.shapes import outside, to_shape

PULLED = ("removed", "other")
BY_CREW = "crew"  # in place of a model's name


class Earlier(Struct):
    round: int
    label: str
    state: str


class Task(Struct, kw_only=True):
    id: str  # of its first finding
    number: int  # within the round, for paper; it never changes
    finding: Finding  # the surest, without its photographs
    row: int | None = None
    along_m: float | None = None
    row_sure: bool = False
    back: bool = False  # whether its row is walked toward the origin
    to_go_m: float | None = None  # from the plant before it, or from the end of the row
    state: Judgement | Literal["held"] = "open"
    symptom: str  # the model's, unless the crew named another
    note: str = ""
    verdict: str | None = None
    history: list[Earlier] = []


class _Plant:
    def __init__(self) -> None:
        self.findings: dict[int, list[Finding]] = defaultdict(list)  # by round
        self.runs: set[str] = set()


def gather_tasks(
    field: Field, rounds: Sequence[Sequence[RunLog]], spots: Mapping[str, Spot], ledger: Ledger
) -> list[list[Task]]:
    """For each round, in the order in which they came."""
    plants = _plants(rounds)
    boundary = to_shape(field.boundary) if field.boundary else None
    history: dict[_Plant, list[Earlier]] = defaultdict(list)
    by_round = []
    for number, runs in enumerate(rounds):
        tasks: list[Task] = []
        found: list[tuple[int, Finding | Missed]] = []
        for run in runs:
            found += [*run.findings, *run.missed]
        for count, (_, first) in enumerate(sorted(found, key=lambda pair: pair[0]), 1):
            if isinstance(first, Missed):
                tasks.append(_added(first, count, ledger))
                continue
            plant = plants[first.id]
            findings = plant.findings[number]
            if first is findings[0] and not outside(boundary, first.place):
                task = _task(findings, count, spots, ledger)
                if task.state == "open" and task.finding.score < field.threshold:
                    task.state = "held"
                task.history = history[plant]
                history[plant] = [*task.history, Earlier(number + 1, task.symptom, task.state)]
                tasks.append(task)
        by_round.append(tasks)
    return by_round


def _task(findings: list[Finding], number: int, spots: Mapping[str, Spot], ledger: Ledger) -> Task:
    best = max(findings, key=lambda finding: finding.score)
    task = Task(id=findings[0].id, number=number, finding=best, symptom=best.label)
    known = [spots[finding.id] for finding in findings if finding.id in spots]
    if spot := max(known, key=lambda spot: spot.sure, default=None):
        task.row, task.along_m, task.row_sure = spot.row, spot.along_m, spot.sure
    _judge(task, [pair for finding in findings for pair in ledger.verdicts.get(finding.id, ())])
    return task


def _added(missed: Missed, number: int, ledger: Ledger) -> Task:
    finding = Finding(
        id=missed.id,
        run=missed.run,
        label=missed.symptom,
        model=BY_CREW,
        time=None,
        place=None,
        driven_m=0,
        right_m=0,
        score=0,
        severity=0,
        scores={},
        frame="",
        photo=b"",
        photo_m=0,
        tile_m=1,
        surroundings=b"",
    )
    task = Task(id=missed.id, number=number, finding=finding, symptom=missed.symptom)
    task.row, task.along_m, task.row_sure, task.state = missed.row, missed.along_m, True, "removed"
    _judge(task, ledger.verdicts.get(missed.id, []))
    return task


def _judge(task: Task, verdicts: list[tuple[int, Verdict]]) -> None:
    for _, verdict in sorted(verdicts, key=lambda pair: pair[0]):
        # Only someone who has seen that a plant is pulled can say otherwise.
        if task.state in PULLED and verdict.over != task.verdict:
            continue
        task.state, task.note, task.verdict = verdict.state, verdict.note, verdict.id
        task.symptom = verdict.symptom.strip() if verdict.state == "other" else task.finding.label


def _plants(rounds: Sequence[Sequence[RunLog]]) -> dict[str, _Plant]:
    """Each finding's plant. Within a run the cart has told plants apart already."""
    found = [
        (order, number, run, finding, whereabouts)
        for number, runs in enumerate(rounds)
        for run in runs
        for (order, finding), whereabouts in zip(
            run.findings, _whereabouts(run, rounds), strict=True
        )
    ]
    alone = sum(map(len, rounds)) == 1
    cells: dict[tuple[str, int, int], list[tuple[complex, _Plant]]] = defaultdict(list)
    plants = {}
    for _, number, run, finding, whereabouts in sorted(found, key=lambda entry: entry[0]):
        reach_m, whereabouts = SAME_PLANT * run.start.plant_spacing_m, [] if alone else whereabouts
        near = [
            (abs(there - at), other)
            for frame, at in whereabouts
            for x, y in product(
                *({int((m + d) // 1) for d in (-reach_m, reach_m)} for m in (at.real, at.imag))
            )
            for there, other in cells.get((frame, x, y), ())
            if abs(there - at) < reach_m and run.id not in other.runs
        ]
        plant = min(near, key=lambda pair: pair[0])[1] if near else _Plant()
        plant.findings[number].append(finding)
        plant.runs.add(run.id)
        for frame, at in whereabouts:
            cells[frame, int(at.real // 1), int(at.imag // 1)].append((at, plant))
        plants[finding.id] = plant
    return plants


def _whereabouts(
    run: RunLog, rounds: Sequence[Sequence[RunLog]]
) -> Iterator[list[tuple[str, complex]]]:
    """For each finding, the frames of reference in which it can be told from its neighbours."""
    places = (f.place for runs in rounds for other in runs for _, f in other.findings if f.place)
    first = next(places, None)
    lat_lon = [(f.place.lat, f.place.lon) if f.place else (0, 0) for _, f in run.findings]
    origin = Position(first.lat, first.lon, 0) if first else Position(0, 0, 0)
    offsets = origin.offsets(*np.reshape(lat_lon, (-1, 2)).T).tolist()
    for (_, finding), at in zip(run.findings, offsets, strict=True):
        on_globe = finding.place and precise(finding.place, run.start.plant_spacing_m)
        in_recording = (run.start.recording, complex(finding.driven_m, finding.right_m))
        yield [in_recording, ("", at)] if on_globe else [in_recording]


def in_walking_order(tasks: Sequence[Task], row_ends_m: Mapping[int, float]) -> list[Task]:
    """Up one row and down the next that has a plant to visit. Those without a row come last."""
    walk, back = [], False
    on_rows = sorted((t for t in tasks if t.row is not None), key=lambda t: (t.row, t.along_m))
    for row, in_row in groupby(on_rows, key=lambda task: task.row or 0):
        plants = list(in_row)[:: -1 if back else 1]
        here_m = max(row_ends_m.get(row, 0), plants[0].along_m or 0) if back else 0.0
        for task in plants:
            task.back, task.to_go_m = back, round(abs((task.along_m or 0) - here_m), 1)
            if _visited(task):
                here_m = task.along_m or 0
        back ^= any(map(_visited, plants))
        walk += plants
    return walk + [task for task in tasks if task.row is None]


def _visited(task: Task) -> bool:
    return task.state != "held" and task.finding.model != BY_CREW
