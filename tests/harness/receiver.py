"""An HTTP receiver on loopback that a test can make answer in any way."""

import asyncio
import json
import resource
import ssl
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from .waiting import wait_for


@dataclass
class Request:
    line: str
    fields: list
    body: bytes
    connection: int
    at: float = field(default_factory=time.time)

    @property
    def path(self):
        return self.line.split()[1]

    @property
    def headers(self):
        return dict(self.fields)

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    status: int = 200
    body: bytes = b"ok"
    headers: dict = field(default_factory=dict)
    delay: float = 0
    # Waits for Receiver.release().
    held: bool = False
    # Sent in place of a well-formed response.
    raw: bytes | None = None
    # Sent again and again after the response, for up to half a minute.
    endless: bytes = b""
    close: bool = False

    def encode(self):
        if self.raw is not None:
            return self.raw
        headers = {"content-length": len(self.body), **self.headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"HTTP/1.1 {self.status} Status\r\n{lines}\r\n".encode() + self.body


class Receiver:
    def __init__(self, tls=None, address="127.0.0.1", port=0):
        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
        self.requests = []
        self.connections = 0
        self.in_flight = Counter()
        self.peak = Counter()
        self._scripts = {}
        self._scheme = "https" if tls else "http"
        self._released = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        listen = asyncio.start_server(self._serve, address, port, ssl=tls, backlog=4096, limit=1 << 20)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = asyncio.run_coroutine_threadsafe(listen, self._loop).result()
        self.port = self._server.sockets[0].getsockname()[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        async def close():
            self._server.close()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def url(self, path="/", host="127.0.0.1"):
        return f"{self._scheme}://{host}:{self.port}{path}"

    def script(self, path, *replies):
        """Answers the path's requests with these replies or statuses in turn, repeating the last."""
        self._scripts[path] = [reply if isinstance(reply, Reply) else Reply(reply) for reply in replies]

    def release(self):
        self._loop.call_soon_threadsafe(self._released.set)

    def wait(self, count=1, timeout=20):
        wait_for(lambda: len(self.requests) >= count, timeout)
        return self.requests

    async def answer(self, request):
        script = self._scripts.get(request.path, [Reply()])
        reply = script.pop(0) if len(script) > 1 else script[0]
        self.in_flight[request.path] += 1
        self.peak[request.path] = max(self.peak[request.path], self.in_flight[request.path])
        self.requests.append(request)
        try:
            if reply.held:
                await self._released.wait()
            await asyncio.sleep(reply.delay)
        finally:
            self.in_flight[request.path] -= 1
        return reply

    async def _serve(self, reader, writer):
        self.connections += 1
        connection = self.connections
        try:
            while await self._exchange(reader, writer, connection):
                pass
        except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError, ssl.SSLError):
            pass
        finally:
            writer.close()

    async def _exchange(self, reader, writer, connection):
        line, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")[:-2]
        fields = [(name.lower(), value.strip()) for name, value in (each.split(":", 1) for each in lines)]
        request = Request(
            line, fields, await reader.readexactly(int(dict(fields).get("content-length", 0))), connection
        )
        reply = await self.answer(request)
        writer.write(reply.encode())
        for _ in range(3000 if reply.endless else 0):
            writer.write(reply.endless)
            await writer.drain()
            await asyncio.sleep(0.01)
        await writer.drain()
        return not reply.close
