"""Commands that run until they are stopped: `serve` and `worker`."""

import gc
import shutil
import signal
import socket
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from askless.core.errors import ServiceError

app = typer.Typer()


class CannotListenError(ServiceError):
    """The address cannot be bound."""

    status = 409
    code = "cannot_listen"


@app.command("serve")
def start_server(
    host: Annotated[str, typer.Option(help="0.0.0.0 listens on every interface.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    worker: Annotated[bool, typer.Option(help="Run a worker too.")] = True,
) -> None:
    """Migrate, then run the API, the pages and a worker."""
    from askless.auth.accounts.setup import print_setup_instructions
    from askless.core.logs import configure_logs
    from askless.core.processes import GC_THRESHOLD
    from askless.core.settings import Settings
    from askless.server.bootstrap import open_database
    from askless.server.uvicorn_server import create_server
    from askless.server.worker import supervise_worker

    configure_logs()
    settings = Settings()
    database = open_database(settings)
    listener = _create_listener(host, port)
    url = str(settings.public_url or _build_local_url(listener)).rstrip("/")
    executable = _find_executable()
    print(f"Askless is at {url}, and its API reference at {url}/docs", flush=True)
    print_setup_instructions(database, url, executable)
    print(f"For an API key, run: {executable} keys create --role admin", flush=True)
    database.close()
    # uvicorn re-raises the signal after draining. SystemExit unwinds the stack to stop the worker.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with supervise_worker(settings) if worker else nullcontext():
        server = create_server(settings)
        gc.freeze()  # otherwise each full collection scans every imported object, delaying requests
        gc.set_threshold(GC_THRESHOLD)
        server.run([listener])


@app.command("worker")
def start_worker() -> None:
    """Run an additional worker for calibrations and studies."""
    from askless.core.logs import configure_logs
    from askless.core.settings import Settings
    from askless.server.bootstrap import open_database
    from askless.server.worker import run_worker

    configure_logs()
    settings = Settings()
    open_database(settings).close()
    run_worker(settings)


def _find_executable() -> str:
    """Return `askless` if it is on PATH, or else its path: `make serve` activates no virtualenv."""
    return "askless" if shutil.which("askless") else str(Path(sys.executable).with_name("askless"))


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        detail = f"Cannot listen on {host}:{port} ({error.strerror}). Try another --port."
        raise CannotListenError(detail) from error


def _build_local_url(listener: socket.socket) -> str:
    """Return the URL at which a browser on this machine reaches `listener`."""
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = "localhost"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
