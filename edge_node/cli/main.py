"""The `edge-node` command."""

import logging
import sqlite3
import sys

import typer

from edge_node.cli import classify, demo, export, import_, logger, replay, run, send, track, train
from edge_node.cli.terminal import LOG
from edge_node.errors import InputError

BAD_INPUT = 2

app = typer.Typer(
    help="Find, geotag and publish the abnormal plants that a camera cart drives over.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(demo.demo, run.run, replay.replay, logger.logger, export.export, send.send, track.track),
    *(import_.import_, classify.classify, train.train),
):
    app.command(command.__name__.rstrip("_"))(command)


def main() -> None:
    log = logging.getLogger("edge_node")
    log.addHandler(LOG)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app(prog_name="edge-node")
    except InputError as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except sqlite3.DatabaseError as error:
        _refuse(f"The store or outbox failed: {error}. What was committed before is kept.")


def _refuse(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(BAD_INPUT)
