"""The report: map, list and photographs in one file, which needs no network and prints."""

import base64
import io
from collections import Counter
from collections.abc import Iterator, Sequence

import jinja2
from PIL import Image

from edge_node.link.messages import Finding
from edge_node.reports.map import draw_map
from edge_node.reports.season import Season
from edge_node.utc import format_utc

THUMBNAIL_PX = 320
COLOURS = ("#b3261e", "#5b2bb5", "#0b57a4", "#8a4b00", "#00695c", "#a1156b")


def render_page(season: Season, warnings: Sequence[str] = ()) -> Iterator[str]:
    def thumbnail(finding: Finding) -> str:
        small = io.BytesIO()
        try:
            with Image.open(io.BytesIO(season.photo(finding)), formats=["JPEG"]) as image:
                image.thumbnail((THUMBNAIL_PX, THUMBNAIL_PX), reducing_gap=1)
                image.save(small, "JPEG", quality=80)
        except (OSError, Image.DecompressionBombError):
            return ""  # one cart's bad photograph must not cost the page
        return "data:image/jpeg;base64," + base64.b64encode(small.getvalue()).decode()

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("edge_node.reports", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["utc"] = lambda time: format_utc(time)[:19].replace("T", " ") + " UTC"
    labels = Counter(finding.label for finding in season.findings)
    return templates.get_template("report.html.jinja").generate(
        season=season,
        warnings=warnings,
        map=draw_map(season),
        labels=labels,
        colours={label: COLOURS[n % len(COLOURS)] for n, label in enumerate(sorted(labels))},
        thumbnail=thumbnail,
    )
