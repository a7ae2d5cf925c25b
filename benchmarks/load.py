"""A load generator of patients' answers. Its HTTP client is minimal, to leave CPU to the server."""

import asyncio
import re
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
import orjson
import psutil
import uvloop

# Answers come from a front-end at this origin, as a browser sends them.
FRONT_END_ORIGIN = "https://clinic.example"
_HIDDEN_FIELD = re.compile(rb'<input type="hidden" name="(\w+)" value="([^"]*)"')

# A respondent's option values, by item id.
Respondent = dict[str, int]


class LoadStatistics(NamedTuple):
    answers_per_second: float
    p99_ms: float
    median_ms: float
    cpu_ms: float  # of the serving processes, for each answer


class Reply(NamedTuple):
    headers: bytes
    body: bytes

    def get_header(self, name: bytes) -> str:
        return self.headers.partition(b"\r\n%s: " % name)[2].partition(b"\r")[0].decode()


class Connection(asyncio.Protocol):
    """A keep-alive HTTP/1.1 connection with one request in flight."""

    def connection_made(self, transport) -> None:
        self.transport = transport

    def connection_lost(self, error) -> None:
        if not self._reply.done():
            self._reply.set_exception(ConnectionError("the server closed the connection"))

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        headers, separator, body = self._buffer.partition(b"\r\n\r\n")
        reply = Reply(headers, body)
        if separator and len(body) == int(reply.get_header(b"content-length")):
            self._reply.set_result(reply)

    async def send_request(self, method: str, path: str, headers: str, body: bytes = b"") -> Reply:
        """Send a request, and return its successful reply. Each line of `headers` ends in CRLF."""
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
        self._buffer, self._reply = b"", asyncio.get_running_loop().create_future()
        self.transport.write(f"{head}{headers}\r\n".encode() + body)
        reply = await self._reply
        assert reply.headers.startswith((b"HTTP/1.1 2", b"HTTP/1.1 303")), reply
        return reply

    async def post_json(self, path: str, document: dict, secret: str) -> dict:
        headers = (
            f"Origin: {FRONT_END_ORIGIN}\r\nAuthorization: Bearer {secret}\r\n"
            "Content-Type: application/json\r\n"
        )
        reply = await self.send_request("POST", path, headers, orjson.dumps(document))
        return orjson.loads(reply.body)


class RestPatient:
    """A patient whose front-end calls the REST API with the session's token."""

    item_id: str | None  # the pending item

    def __init__(self, respondent: Respondent) -> None:
        self.respondent = respondent

    async def open_session(self, connection: Connection, session: dict) -> None:
        self._path, self._token = f"/v1/sessions/{session['id']}/responses", session["token"]
        self.item_id = session["item"]["id"]

    async def answer_item(self, connection: Connection) -> None:
        answer = {"item": self.item_id, "value": self.respondent[self.item_id]}
        session = await connection.post_json(self._path, answer, self._token)
        self.item_id = session["item"] and session["item"]["id"]


class PagePatient(RestPatient):
    """A patient on the service's own pages. An answer is two requests: a form and the next page."""

    async def open_session(self, connection: Connection, session: dict) -> None:
        reply = await connection.send_request("GET", urlsplit(session["url"]).path, "")
        self._path = reply.get_header(b"location")
        self._cookie = f"Cookie: {reply.get_header(b'set-cookie').partition(';')[0]}\r\n"
        await self._load_page(connection, self._path)

    async def answer_item(self, connection: Connection) -> None:
        fields = self._fields | {b"value": b"%d" % self.respondent[self.item_id]}
        headers = (
            f"{self._cookie}Askless-Script: true\r\n"
            "Content-Type: application/x-www-form-urlencoded\r\n"
        )
        body = b"&".join(map(b"=".join, fields.items()))
        reply = await connection.send_request("POST", f"{self._path}/answer", headers, body)
        assert reply.get_header(b"location") == self._path, reply
        await self._load_page(connection, self._path)

    async def _load_page(self, connection: Connection, path: str) -> None:
        page = await connection.send_request("GET", path, self._cookie)
        self._fields = dict(_HIDDEN_FIELD.findall(page.body))
        self.item_id = self._fields.get(b"item", b"").decode() or None


class Endpoint(NamedTuple):
    url: str
    pid: int


def generate_load(
    endpoints: Sequence[Endpoint],
    key: str,
    respondents: list[Respondent],
    connection_count: int = 32,
    patient_class: type[RestPatient] = RestPatient,
) -> LoadStatistics:
    """Start a session for each respondent with `key`, then time the answers sent with its token.

    The connections are spread evenly over `endpoints`.
    """
    patients = list(map(patient_class, respondents))
    return uvloop.run(_measure_load(endpoints, key, patients, connection_count))


async def _measure_load(
    endpoints: Sequence[Endpoint], key: str, patients: list[RestPatient], connection_count: int
) -> LoadStatistics:
    loop, connections = asyncio.get_running_loop(), []
    for endpoint in islice(cycle(endpoints), connection_count):
        url = urlsplit(endpoint.url)
        _, connection = await loop.create_connection(Connection, url.hostname, url.port)
        connections.append(connection)

    # In each phase, the connections take patients from one shared iterator.
    queue = iter(patients)
    await asyncio.gather(*(_start_sessions(each, key, queue) for each in connections))
    queue, latencies = iter(patients), []
    start_time, start_cpu_seconds = time.perf_counter(), _measure_cpu_seconds(endpoints)
    await asyncio.gather(*(_send_answers(each, queue, latencies) for each in connections))
    answers_per_second = len(latencies) / (time.perf_counter() - start_time)
    cpu_ms = 1000 * (_measure_cpu_seconds(endpoints) - start_cpu_seconds) / len(latencies)

    for connection in connections:
        connection.transport.close()
    p99_ms, median_ms = np.percentile(latencies, [99, 50]) * 1000
    return LoadStatistics(answers_per_second, p99_ms, median_ms, cpu_ms)


async def _start_sessions(
    connection: Connection, key: str, patients: Iterator[RestPatient]
) -> None:
    for patient in patients:
        session = await connection.post_json("/v1/sessions", {"screener": "phq9"}, key)
        await patient.open_session(connection, session)


async def _send_answers(
    connection: Connection, patients: Iterator[RestPatient], latencies: list[float]
) -> None:
    for patient in patients:
        while patient.item_id:
            start_time = time.perf_counter()
            await patient.answer_item(connection)
            latencies.append(time.perf_counter() - start_time)


def _measure_cpu_seconds(endpoints: Sequence[Endpoint]) -> float:
    cpu_times = (psutil.Process(endpoint.pid).cpu_times() for endpoint in endpoints)
    return sum(each.user + each.system for each in cpu_times)
