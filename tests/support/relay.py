"""A TCP relay on loopback that stands in for a link that can break."""

import socket
from contextlib import suppress
from threading import Thread

_PACKET_BYTES = 16 * 1024


class Relay:
    def __init__(self, server_port):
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
        Thread(target=self._carry, args=(client, server), daemon=True).start()
        Thread(target=self._carry, args=(server, client), daemon=True).start()

    def _carry(self, source, target):
        with suppress(OSError):
            while packet := source.recv(_PACKET_BYTES):
                target.sendall(packet)
        _hang_up(source, target)


def _hang_up(*ends):
    for end in ends:
        with suppress(OSError), end:
            end.shutdown(socket.SHUT_RDWR)
