"""The logger's page: the report as it stands now. It changes nothing."""

import re
import socket
import threading

import uvicorn
from fastapi import FastAPI
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse

from edge_node.errors import InputError
from edge_node.link.sockets import LOOPBACK
from edge_node.logger.store import Store
from edge_node.reports.page import render_page


class Web:
    def __init__(self, store: Store, address: str) -> None:
        port = re.fullmatch(rf"{LOOPBACK}:(\d{{1,5}})", address)
        if not port:
            raise InputError(
                f"{address}: not an address on this machine, such as 127.0.0.1:8080. The page has "
                "no password, so it is served nowhere else."
            )
        try:
            self._socket = socket.create_server(("127.0.0.1", int(port[1])))
        except (OSError, OverflowError) as error:
            raise InputError(
                f"{address}: cannot listen there ({error}). Choose another port."
            ) from error
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/"
        self._app = FastAPI(openapi_url=None)
        # Or any web site could read the page, by pointing a name of its own at this machine.
        self._app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

        @self._app.get("/")
        def report() -> HTMLResponse:
            return HTMLResponse("".join(render_page(store.season())))

    def serve(self, stop: threading.Event) -> None:
        server = uvicorn.Server(uvicorn.Config(self._app, log_config=None, log_level="warning"))

        def end() -> None:
            stop.wait()
            server.should_exit = True

        threading.Thread(target=end, daemon=True).start()
        server.run([self._socket])
