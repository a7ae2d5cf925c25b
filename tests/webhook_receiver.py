"""A webhook receiver on a loopback port, with a configurable response."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook


class Receiver(ThreadingHTTPServer):
    """Responds with `status` and `headers`.

    With `stall_bytes` set, it writes those bytes repeatedly and never completes the response.
    """

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.status, self.headers, self.stall_bytes = 204, {}, None
        self.secret = None
        self.paths, self.accepted = [], []
        self.stop_event = threading.Event()

    def verify_events(self, secret=None):
        """Return the accepted events, after verifying their signatures."""
        webhook = Webhook(secret or self.secret)
        return [webhook.verify(body, headers) for body, headers in self.accepted]


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, stall_bytes = receiver.status, receiver.stall_bytes
        receiver.paths.append(self.path)
        if stall_bytes is not None:
            with suppress(OSError):
                while not receiver.stop_event.wait(0.05):
                    self.wfile.write(stall_bytes)
            return
        if status == 204:
            receiver.accepted.append((body, dict(self.headers)))
        self.send_response_only(status)
        for name, value in receiver.headers.items():
            self.send_header(name, value)
        self.end_headers()


@contextmanager
def run_receiver(tls_context=None):
    with Receiver() as receiver:
        if tls_context:
            receiver.socket = tls_context.wrap_socket(receiver.socket, server_side=True)
        threading.Thread(target=receiver.serve_forever, args=(0.02,)).start()
        try:
            yield receiver
        finally:
            receiver.stop_event.set()
            receiver.shutdown()
