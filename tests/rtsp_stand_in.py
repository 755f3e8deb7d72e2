"""A stand-in for a network camera: just enough RTSP to carry MPEG-TS over one TCP connection."""

import itertools
import socket
import struct
import time
from contextlib import contextmanager

DESCRIPTION = "v=0\r\ns=cart\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\nm=video 0 RTP/AVP 33\r\n"
ANSWERS = {
    "DESCRIBE": f"Content-Length: {len(DESCRIPTION)}\r\n\r\n{DESCRIPTION}",
    "SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
}


@contextmanager
def rtsp_camera(port):
    """Waits for a viewer, and gives the function that sends it transport packets."""
    with socket.create_server(("127.0.0.1", port)) as server:
        server.settimeout(30)
        with server.accept()[0] as viewer, viewer.makefile() as requests:
            viewer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            method = None
            while method != "PLAY":
                first, *headers = itertools.takewhile(str.strip, requests)
                method = first.split()[0]
                number = next(line for line in headers if line.startswith("CSeq")).strip()
                answer = ANSWERS.get(method, "\r\n")
                viewer.sendall(f"RTSP/1.0 200 OK\r\n{number}\r\n{answer}".encode())
            numbers = itertools.count()

            def send(data):
                stamp = int(time.monotonic() * 90_000) % 2**32
                rtp = struct.pack(">BBHII", 0x80, 33, next(numbers) % 2**16, stamp, 1) + data
                viewer.sendall(struct.pack(">cBH", b"$", 0, len(rtp)) + rtp)

            yield send
