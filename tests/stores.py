"""A real MinIO, a web server and a relay, all on loopback, for tests and benchmarks."""

import email.utils
import http.server
import os
import re
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import obstore

USER, PASSWORD, BUCKET = "tester", "a-secret-of-the-tests", "bucket"


def variables(endpoint):
    """With these, no client looks for credentials elsewhere."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_REGION": "us-east-1",
    }


class Minio:
    def __init__(self, program, port, folder=None):
        self._program, self._folder = program, tempfile.TemporaryDirectory(dir=folder)
        self.port = port
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.options = {name.lower(): value for name, value in variables(self.endpoint).items()}

    def __enter__(self):
        os.mkdir(f"{self._folder.name}/{BUCKET}")
        settings = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD}
        settings |= dict.fromkeys(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"], "off")
        self._process = subprocess.Popen(
            [self._program, "server", "--address", f"127.0.0.1:{self.port}", self._folder.name],
            env=settings | {"HOME": self._folder.name + "/.home", "PATH": os.environ["PATH"]},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        while True:
            assert self._process.poll() is None
            with suppress(OSError), urllib.request.urlopen(f"{self.endpoint}/minio/health/cluster"):
                break
            time.sleep(0.05)
        self.store = obstore.store.from_url(
            f"s3://{BUCKET}", config=self.options, client_options={"allow_http": True}
        )
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()

    def put(self, url, source):
        """Of bytes, a file, or all that is in a folder."""
        if isinstance(source, Path) and source.is_dir():
            for path in filter(Path.is_file, source.rglob("*")):
                self.put(f"{url}/{path.relative_to(source)}", path)
        else:
            self.store.put(url.split("/", 3)[3], source)
        return url

    def get(self, url):
        return bytes(self.store.get(url.split("/", 3)[3]).bytes())

    def urls(self, prefix):
        listed = self.store.list(prefix.split("/", 3)[3]).collect()
        return sorted(f"s3://{BUCKET}/{each['path']}" for each in listed)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _reply(self, status, headers=(), body=b"", sent=None):
        self.send_response(status)
        for name, value in [*dict(headers).items(), ("Content-Length", len(body))]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:sent])
        self.close_connection = sent is not None

    def do_GET(self):
        _, manner, rest = urlsplit(self.path).path.split("/", 2)
        path = self.server.root / unquote(rest)
        self.server.seen.append((self.path, dict(self.headers)))
        if manner == "denied" or not path.is_file():
            return self._reply(403 if manner == "denied" else 404, body=self.path.encode())
        data, status = path.read_bytes(), path.stat()
        headers = {"ETag": f'"{status.st_mtime_ns}"'}
        headers["Last-Modified"] = email.utils.formatdate(status.st_mtime, usegmt=True)
        headers = {} if manner == "unversioned" else headers
        asked = re.fullmatch(r"bytes=(\d*)-(\d+)", self.headers.get("Range", ""))
        if not asked or manner == "whole" or (manner == "suffixless" and not asked[1]):
            return self._reply(200, headers, data)
        start = int(asked[1]) if asked[1] else max(len(data) - int(asked[2]), 0)
        body = data[start : int(asked[2]) + 1 if asked[1] else None]
        headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{len(data)}"
        return self._reply(206 if body else 416, headers, body, 1 if manner == "cut" else None)

    def log_message(self, *arguments):
        pass


class WebServer(http.server.ThreadingHTTPServer):
    """Serves the files below a folder. A URL's first step says in which manner."""

    request_queue_size = 256

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.seen = Path(root), []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def url(self, path, manner="ranges"):
        rest = quote(str(Path(path).relative_to(self.root)), "/=")
        return f"http://127.0.0.1:{self.server_port}/{manner}/{rest}"

    def handle_error(self, *arguments):
        """A client may hang up at any time."""

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class Relay:
    """Delays each request on its way to a port, and notes when it began and ended."""

    def __init__(self, port, delay=0.0, own_port=0):
        self._port, self._delay, self.requests = port, delay, []
        self._listener = socket.create_server(("127.0.0.1", own_port), backlog=1024)
        self.port = self._listener.getsockname()[1]
        self.endpoint = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(
                    target=self._serve, args=self._listener.accept()[:1], daemon=True
                ).start()

    def _serve(self, client):
        current = {}  # the request on this connection

        def forward(source, target, note):
            room = memoryview(bytearray(1 << 18))
            with suppress(OSError):
                target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                while size := source.recv_into(room):
                    note(size)
                    target.sendall(room[:size])
                target.shutdown(socket.SHUT_WR)

        def asked(size):
            nonlocal current
            if not current or current["bytes"]:
                self.requests.append(current := {"start": time.monotonic(), "end": 0, "bytes": 0})
                time.sleep(self._delay)

        def answered(size):
            current.update(end=time.monotonic(), bytes=current["bytes"] + size)

        with client, socket.create_connection(("127.0.0.1", self._port)) as server:
            threading.Thread(target=forward, args=[server, client, answered], daemon=True).start()
            forward(client, server, asked)

    def tally(self, since=0):
        """Since the last one: the requests, the most of them in a row, and the bytes received."""
        requests, self.requests = [each for each in self.requests if each["start"] >= since], []
        in_a_row = free_from = 0
        for request in sorted(requests, key=lambda each: each["end"]):
            if request["start"] >= free_from:
                in_a_row, free_from = in_a_row + 1, request["end"]
        return len(requests), in_a_row, sum(each["bytes"] for each in requests)
