"""A real Redis on loopback, for tests and benchmarks."""

import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress

import redis


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def __init__(self, program, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._folder = tempfile.TemporaryDirectory()
        self._command = [program, "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self._command += ["--dir", self._folder.name, "--appendonly", "yes"]
        self._command += ["--appendfsync", "always", *map(str, options)]
        self.client = redis.Redis("127.0.0.1", self.port)

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        while True:
            assert self._process.poll() is None
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as probe:
                probe.sendall(b"PING\r\n")
                if probe.recv(100).startswith((b"+PONG", b"-NOAUTH")):
                    return self
            time.sleep(0.01)

    def kill(self):
        self._process.kill()
        self._process.wait()

    __enter__ = start

    def __exit__(self, *exception):
        self.client.close()
        self.kill()
        self._folder.cleanup()


@contextmanager
def losing_replies(server, should_lose):
    """Gives the URL of a relay, which hangs up in place of the reply to some requests."""
    listener = socket.create_server(("127.0.0.1", 0))

    def relay(client):
        with client, socket.create_connection(("127.0.0.1", server.port)) as upstream:
            doomed = threading.Event()

            def answer():
                with suppress(OSError):
                    while (reply := upstream.recv(1 << 20)) and not doomed.is_set():
                        client.sendall(reply)
                    client.shutdown(socket.SHUT_RDWR)

            threading.Thread(target=answer, daemon=True).start()
            with suppress(OSError):
                while request := client.recv(1 << 20):
                    if should_lose(request):
                        doomed.set()
                    upstream.sendall(request)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=relay, args=listener.accept()[:1], daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield f"redis://127.0.0.1:{listener.getsockname()[1]}/0"
