"""A TCP proxy on loopback, which can play a service that is down, or a slow or dead network."""

import asyncio
import contextlib
import math
import re
import threading


class Proxy:
    """`url` is the given one, by way of this proxy. All its connections share `bytes_a_second`."""

    def __init__(self, url, bytes_a_second=math.inf):
        self._bytes_a_second, self._link = bytes_a_second, asyncio.Lock()
        self.carried = 0  # bytes
        (self._target,) = re.findall(r"127\.0\.0\.1:(\d+)", url)
        self._loop, self._state, self._writers = asyncio.new_event_loop(), "open", set()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._port = 0
        self._run(self._listen())
        self.url = url.replace(f"127.0.0.1:{self._target}", f"127.0.0.1:{self._port}")

    def close(self):
        self._run(self._shut())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @contextlib.contextmanager
    def refusing(self):
        self._run(self._shut())
        try:
            yield
        finally:
            self._run(self._listen())

    @contextlib.contextmanager
    def swallowing(self):
        """Neither end hears anything more, not even that the other has closed."""
        self._state = "swallowing"
        try:
            yield
        finally:
            self._run(self._shut())
            self._run(self._listen())

    def _run(self, work):
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self):
        self._state, self._server = "open", await asyncio.start_server(self._join, "127.0.0.1", self._port)
        self._port = self._server.sockets[0].getsockname()[1]

    async def _shut(self):
        self._server.close()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            while self._writers:
                self._writers.pop().transport.abort()
            await asyncio.wait(others, timeout=0.01)

    async def _join(self, near_reader, near_writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
        self._writers |= {near_writer, far_writer}
        await asyncio.gather(self._pump(near_reader, far_writer), self._pump(far_reader, near_writer))

    async def _pump(self, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                async with self._link:
                    await asyncio.sleep(len(data) / self._bytes_a_second)
                if self._state == "open":
                    self.carried += len(data)
                    writer.write(data)
                    await writer.drain()
        if self._state == "open":
            writer.close()
            self._writers.discard(writer)
