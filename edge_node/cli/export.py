from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_node.errors import require_new


def export(
    data: Annotated[Path, Argument(help="The folder of a logger, or of a replay.")],
    out: Annotated[Path, Option(metavar="FILE", help="Ends in .geojson or .csv.")],
    coverage: Annotated[
        Path | None, Option(metavar="FILE", help="Write seen ground and gaps too, as GeoJSON.")
    ] = None,
) -> None:
    """Write the stored findings and their photographs to files."""
    from edge_node.logger.store import Store
    from edge_node.reports.exports import write_coverage, write_photos, writer_for

    write = writer_for(out)
    photos = out.with_name(f"{out.name}-photos")
    require_new(out, photos, coverage)
    with closing(Store(data, create=False)) as store:
        season = store.season()
        for path in (out, coverage or out):
            path.parent.mkdir(parents=True, exist_ok=True)
        write(out, season, photos.name)
        write_photos(photos, season)
        if coverage:
            write_coverage(coverage, season)
    print(f"{len(season.findings)} findings are in {out}, and their photographs in {photos}")
