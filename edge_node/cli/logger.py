import logging
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from edge_node.cli.terminal import stop_on_signal
from edge_node.settings import DEFAULT_LOGGER

log = logging.getLogger(__name__)


def logger(
    data: Annotated[Path, Option(metavar="DIR", help="Where the store is kept.")],
    listen: Annotated[str, Option(metavar="ENDPOINT", help="For the carts.")] = DEFAULT_LOGGER,
    http: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve the report, as it stands, there.")
    ] = None,
) -> None:
    """Store what the carts publish, until Ctrl-C."""
    from edge_node.link.messages import Envelope, Finding
    from edge_node.link.receiver import open_receiver
    from edge_node.logger.store import Store
    from edge_node.threads import alongside

    stop = stop_on_signal()
    with open_receiver(listen) as receiver, closing(Store(data)) as store:
        servers = []
        if http:
            from edge_node.logger.web import Web

            web = Web(store, http)
            servers.append(web.serve)
            log.info("The report is at %s", web.url)

        def commit(envelopes: Sequence[Envelope]) -> None:
            store.commit(envelopes)
            for envelope in envelopes:
                if isinstance(found := envelope.body, Finding):
                    log.info("%s: %r from %r", found.id, found.label, envelope.node)

        log.info("Listening on %s and storing in %s", receiver.endpoint, data)
        with alongside(stop, *servers):
            receiver.serve(commit, stop)
