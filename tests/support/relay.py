"""A TCP relay on loopback that stands in for a link that can break, or is slow."""

import socket
import time
from contextlib import contextmanager, suppress
from threading import Lock, Thread
from unittest.mock import patch

from fedmolar.deploy import loopback

_PACKET_BYTES = 16 * 1024


@contextmanager
def relayed(name, bits_per_second=None):
    """A federation that is provisioned meanwhile leads this participant through a relay, which is given by its name."""
    relays, direct_project = {}, loopback.trial_project

    def relayed_project(sites):
        project = direct_project(sites)
        port = project["participants"][0]["fed_learn_port"]
        for participant in project["participants"]:
            if participant["name"] == name:
                relays[name] = Relay(port, bits_per_second)
                participant["connect_to"] = {"host": "localhost", "port": relays[name].port}
        return project

    try:
        with patch.object(loopback, "trial_project", relayed_project):
            yield relays
    finally:
        for relay in relays.values():
            relay.close()


class Relay:
    def __init__(self, server_port, bits_per_second=None):
        self.carried = {"up": 0, "down": 0}  # Bytes.
        self._bits_per_second, self._lanes = bits_per_second, {way: Lock() for way in self.carried}
        self._server_port, self._broken, self._sockets = server_port, False, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        Thread(target=self._serve, daemon=True).start()

    def cut(self):
        self._broken = True
        while self._sockets:
            _hang_up(self._sockets.pop())

    def mend(self):
        self._broken = False

    def close(self):
        _hang_up(self._listener)
        self.cut()

    def _serve(self):
        with suppress(OSError):
            while True:
                self._connect(self._listener.accept()[0])

    def _connect(self, client):
        server = socket.socket()
        if self._broken or server.connect_ex(("127.0.0.1", self._server_port)):
            _hang_up(client, server)
            return
        self._sockets += [client, server]
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        Thread(target=self._carry, args=(client, server, "up"), daemon=True).start()
        Thread(target=self._carry, args=(server, client, "down"), daemon=True).start()

    def _carry(self, source, target, way):
        with suppress(OSError):
            while packet := source.recv(_PACKET_BYTES):
                with self._lanes[way]:  # All connections share the link.
                    self.carried[way] += len(packet)
                    if self._bits_per_second:
                        time.sleep(8 * len(packet) / self._bits_per_second)
                target.sendall(packet)
        _hang_up(source, target)


def _hang_up(*ends):
    for end in ends:
        with suppress(OSError), end:
            end.shutdown(socket.SHUT_RDWR)
