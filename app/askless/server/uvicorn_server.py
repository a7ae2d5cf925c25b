"""The HTTP server."""

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from askless.core.settings import Settings
from askless.server.application import create_app

SHUTDOWN_TIMEOUT_SECONDS = 10
# Longer than clients and proxies keep an idle connection, so that no request races with its close.
KEEP_ALIVE_SECONDS = 125
MAX_HEADER_BYTES = 64 * 2**10


class _HeaderLimitProtocol(HttpToolsProtocol):
    """A protocol that bounds the request line and headers, which httptools buffers without limit.

    The parser reports no offsets, so it is never given more bytes at once than the limit has
    left. Only a pipelined request's first slice, which it shares with the last request, is not
    counted.
    """

    _remaining_bytes = MAX_HEADER_BYTES

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            if self._remaining_bytes == 0:
                self.send_400_response(f"The headers exceed {MAX_HEADER_BYTES >> 10} KB.")
                return
            chunk, data = data[: self._remaining_bytes], data[self._remaining_bytes :]
            self._remaining_bytes -= len(chunk)
            super().data_received(chunk)

    def on_headers_complete(self) -> None:
        self._remaining_bytes = MAX_HEADER_BYTES
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._remaining_bytes = MAX_HEADER_BYTES
        super().on_body(body)


def create_server(settings: Settings) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(settings),
        http=_HeaderLimitProtocol,
        access_log=False,  # a patient's token is in the path
        log_config=None,
        server_header=False,
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)
