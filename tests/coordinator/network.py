"""What may stand between a peer and its coordinator. It only ever connects to `target`."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from suffice_common.addresses import host_and_port


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        box, near = self.server, self.request
        with suppress(OSError):
            first = near.recv(1 << 16)
            box.openings.append(first)
            if box.proxy:
                near.sendall(b"HTTP/1.1 %d \r\n\r\n" % (status := box.status))
                if status != 200:
                    return
                first = b""
            with socket.create_connection(host_and_port(box.target)) as far:
                box.links.append(near)
                far.sendall(first)
                while ready := select.select([near, far], [], [], box.idle)[0]:
                    if not (data := ready[0].recv(1 << 16)):
                        return
                    if near not in box.stalled:
                        (far if ready[0] is near else near).sendall(data)


class Middlebox(socketserver.ThreadingTCPServer):
    """A TCP relay, or an HTTP CONNECT `proxy`. It drops a link that is `idle` for so long."""

    daemon_threads = True

    def __init__(self, target, proxy, idle):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.proxy, self.idle = target, proxy, idle
        self.port = self.server_address[1]
        self.status = 200
        self.openings, self.links, self.stalled = [], [], []

    def cut(self):
        for link in list(self.links):
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def stall(self):
        """The links that are open now swallow everything, and tell neither side."""
        self.stalled = list(self.links)


@contextmanager
def middlebox(target, proxy=False, idle=None):
    with Middlebox(target, proxy, idle) as box:
        threading.Thread(target=box.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield box
        finally:
            box.shutdown()
            box.cut()
