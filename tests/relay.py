"""A TCP relay on loopback: a load balancer, or a network that fails."""

import asyncio
from contextlib import suppress

from sayso.gate.tasks import Tasks


class Relay:
    """Each connection goes to the next of `ports` that takes it."""

    def __init__(self, *ports):
        self.ports = list(ports)
        self.flowing = asyncio.Event()  # while clear, nothing passes, not even a hang-up
        self.flowing.set()
        self._trap = None
        self._writers = set()
        self._tasks = Tasks()

    async def __aenter__(self):
        self._server = await asyncio.start_server(lambda *ends: self._tasks.spawn(self._join(*ends)), "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *exception):
        self._server.close()
        self.cut()
        await self._tasks.close()

    def instead_of(self, url):
        return url.replace(f":{self.ports[0]}/", f":{self.port}/")

    def cut(self):
        while self._writers:
            self._writers.pop().transport.abort()

    def cut_at(self, fragment, *, delivered):
        """Cut the connection that next sends this, before or after it arrives. Gives an event that is set then."""
        self._trap = fragment, delivered, asyncio.Event()
        return self._trap[2]

    async def _join(self, from_client, to_client):
        self._writers.add(to_client)
        self.ports.append(self.ports.pop(0))
        try:
            for port in tuple(self.ports):
                with suppress(OSError):
                    from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
                    self._writers.add(to_server)
                    await asyncio.gather(
                        self._pass(from_client, to_server, to_client), self._pass(from_server, to_client, to_server)
                    )
                    self._writers.discard(to_server)
                    return
        finally:
            self._writers.discard(to_client)
            to_client.close()

    async def _pass(self, source, onward, back):
        with suppress(OSError):
            while data := await source.read(65536):
                await self.flowing.wait()
                if self._trap and self._trap[0] in data:
                    (_, delivered, sprung), self._trap = self._trap, None
                    back.transport.abort()
                    onward.write(data if delivered else b"")
                    sprung.set()
                    break
                onward.write(data)
        await self.flowing.wait()
        onward.close()
