"""The folder that a replay writes."""

from pathlib import Path

import msgspec
from msgspec import Struct

from edge_node.reports.exports import write_coverage, write_csv, write_geojson, write_photos
from edge_node.reports.page import render_page
from edge_node.reports.season import Season

FILES = (
    "findings.geojson",
    "findings.csv",
    "coverage.geojson",
    "summary.json",
    "report.html",
    "photos",
)
GEOJSON, CSV, COVERAGE, SUMMARY, REPORT, PHOTOS = FILES


class Summary(Struct, kw_only=True):
    version: int = 1
    frames: int
    scored_frames: int
    unusable_frames: dict[str, int]
    tiles: int
    findings: int = 0
    findings_without_position: int = 0
    driven_m: float = 0.0
    unplaced_m: float = 0.0
    seen_m2: float = 0.0
    gap_m2: float = 0.0
    backend: str
    models: dict[str, float]  # with their thresholds
    undelivered: int  # messages that still wait for the logger
    timings: dict[str, float]
    warnings: list[str]


def write_results(folder: Path, season: Season, summary: Summary) -> Summary:
    """Returns the summary with the season's own figures filled in."""
    summary = msgspec.structs.replace(
        summary,
        findings=len(season.findings),
        findings_without_position=sum(not finding.place for finding in season.findings),
        driven_m=round(season.driven_m, 2),
        unplaced_m=round(season.unplaced_m, 2),
        seen_m2=round(season.seen_m2, 2),
        gap_m2=round(season.gap_m2, 2),
    )
    write_geojson(folder / GEOJSON, season, PHOTOS)
    write_csv(folder / CSV, season, PHOTOS)
    write_coverage(folder / COVERAGE, season)
    write_photos(folder / PHOTOS, season)
    with (folder / REPORT).open("x", encoding="utf-8") as page:
        page.writelines(render_page(season, summary.warnings))
    (folder / SUMMARY).write_bytes(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
    return summary
