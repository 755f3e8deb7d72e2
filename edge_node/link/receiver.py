"""The logger's end: commit each batch, and only then acknowledge it."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import msgspec
import zmq

from edge_node.link.messages import Envelope, Header, Orders, Receipt, Status, unpack
from edge_node.link.sockets import bind, open_socket

POLL_MS = 100
log = logging.getLogger(__name__)


class Receiver:
    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        self._socket = socket
        self.endpoint = socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def serve(
        self,
        commit: Callable[[Sequence[Envelope]], None],
        stop: threading.Event,
        hear: Callable[[Status], Orders],
    ) -> None:
        while not stop.is_set():
            if not self._socket.poll(POLL_MS):
                continue
            cart, first, *parts = self._socket.recv_multipart()
            try:
                header = msgspec.msgpack.decode(first, type=Header)
                batch = dict(zip(header.numbers, parts, strict=True))
            except ValueError as error:
                log.warning("Ignored a message that is no batch from a cart: %s.", error)
                continue
            envelopes, refused = {}, {}
            for number, data in batch.items():
                try:
                    envelopes[number] = unpack(data)
                except ValueError as error:
                    refused[number] = str(error)
                    log.warning("Refused a message: %s.", error)
            commit(list(envelopes.values()))
            receipt = Receipt(
                list(envelopes), refused, hear(header.status) if header.status else None
            )
            self._socket.send_multipart([cart, msgspec.msgpack.encode(receipt)])


@contextmanager
def open_receiver(endpoint: str) -> Iterator[Receiver]:
    with open_socket(zmq.ROUTER) as socket:
        socket.setsockopt(zmq.RCVHWM, 4)
        bind(socket, endpoint)
        yield Receiver(socket)
