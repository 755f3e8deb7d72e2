"""Findings and coverage as GeoJSON and CSV. docs/files.md describes the fields."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import msgspec
from shapely.geometry import mapping

from edge_node.errors import InputError
from edge_node.link.messages import Finding
from edge_node.reports.season import Season
from edge_node.reports.spreadsheet import Spreadsheet
from edge_node.utc import format_utc

Writer = Callable[[Path, Season, str], None]  # the last is the name of the photographs' folder
COLUMNS = (
    *("id", "label", "score", "severity", "time", "lat", "lon", "accuracy_m", "row", "along_m"),
    *("photo", "model", "run", "driven_m", "right_m", "frame"),
)


def _record(finding: Finding, photos: str) -> dict[str, Any]:
    fields = msgspec.structs.asdict(finding) | {
        "time": finding.time and format_utc(finding.time),
        "photo": f"{photos}/{finding.id}.jpg",
        **(msgspec.structs.asdict(finding.place) if finding.place else {}),
    }
    return {column: fields.get(column) for column in COLUMNS}


def write_geojson(path: Path, season: Season, photos: str) -> None:
    def feature(finding: Finding) -> tuple[object, dict[str, Any]]:
        properties = _record(finding, photos) | {"scores": finding.scores}
        point = {"type": "Point", "coordinates": [properties.pop("lon"), properties.pop("lat")]}
        return point if finding.place else None, properties

    _write_features(path, map(feature, season.findings))


def write_csv(path: Path, season: Season, photos: str) -> None:
    symptoms = sorted({name for finding in season.findings for name in finding.scores})
    with path.open("x", encoding="utf-8", newline="") as file:
        sheet = Spreadsheet(file)
        sheet.write([*COLUMNS, *(f"p_{name}" for name in symptoms)])
        for finding in season.findings:
            sheet.write([*_record(finding, photos).values(), *map(finding.scores.get, symptoms)])


def write_coverage(path: Path, season: Season) -> None:
    states = {"seen": season.seen, "gap": season.gaps}
    _write_features(
        path, ((mapping(part), {"state": state}) for state in states for part in states[state])
    )


def write_photos(folder: Path, season: Season) -> None:
    folder.mkdir()
    for finding in season.findings:
        (folder / f"{finding.id}.jpg").write_bytes(season.photo(finding))


def writer_for(path: Path) -> Writer:
    writers = {".geojson": write_geojson, ".json": write_geojson, ".csv": write_csv}
    if path.suffix.lower() not in writers:
        raise InputError(f"{path}: its ending names no format. Use .geojson or .csv.")
    return writers[path.suffix.lower()]


def _write_features(path: Path, pairs: Iterable[tuple[object, dict[str, Any]]]) -> None:
    features = [
        {"type": "Feature", "geometry": geometry, "properties": properties}
        for geometry, properties in pairs
    ]
    with path.open("xb") as file:
        file.write(msgspec.json.encode({"type": "FeatureCollection", "features": features}) + b"\n")
