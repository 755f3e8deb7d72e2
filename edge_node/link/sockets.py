"""What the sockets at both ends have in common."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import zmq

from edge_node.errors import InputError
from edge_node.link.messages import LARGEST_BYTES

LOOPBACK = r"(?:localhost|127\.0\.0\.1)"


def loopback_endpoint(endpoint: str) -> str:
    """The link has no keys, so it stays on this machine."""
    tcp = re.fullmatch(rf"tcp://{LOOPBACK}:(\d{{1,5}}|\*)", endpoint)
    if tcp and (tcp[1] == "*" or int(tcp[1]) < 2**16):
        return f"tcp://127.0.0.1:{tcp[1]}"
    if re.fullmatch(r"ipc://.+", endpoint):
        return endpoint
    raise InputError(
        f"{endpoint}: not an endpoint on this machine, such as tcp://127.0.0.1:5560. The link is "
        "not encrypted; reach another machine through a tunnel (ssh -L 5560:127.0.0.1:5560 HOST)."
    )


def bind(socket: zmq.Socket[bytes], endpoint: str) -> None:
    try:
        socket.bind(loopback_endpoint(endpoint))
    except zmq.ZMQError as error:
        raise InputError(
            f"{endpoint}: cannot listen there ({zmq.strerror(error.errno or 0)}). "
            "Stop the other logger, or choose another endpoint."
        ) from error


@contextmanager
def open_socket(kind: int) -> Iterator[zmq.Socket[bytes]]:
    with zmq.Context() as context, context.socket(kind) as socket:
        socket.setsockopt(zmq.LINGER, 0)  # whatever is unsent is still in the outbox
        socket.setsockopt(zmq.HEARTBEAT_IVL, 2_000)
        socket.setsockopt(zmq.HEARTBEAT_TIMEOUT, 20_000)
        socket.setsockopt(zmq.MAXMSGSIZE, LARGEST_BYTES)
        yield socket
