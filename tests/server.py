"""A real MySQL or MariaDB server on a socket, for tests and benchmarks."""

import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path


class ServerError(Exception):
    pass


@contextmanager
def running(server, client, *options):
    """Gives its data folder, and a function that runs SQL and returns what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        data, socket = Path(folder, "data"), Path(folder, "socket")
        data.mkdir()
        command = [
            server,
            "--no-defaults",
            "--user=root",
            f"--datadir={data}",
            f"--log-error={folder}/errors.log",
            f"--tmpdir={folder}",  # a starting server deletes the temporary tables there
        ]
        if "MariaDB" in subprocess.check_output([server, "--version"], text=True):
            command += ["--skip-grant-tables"]
        else:
            subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
            command += ["--mysqlx=OFF"]
        command += [f"--socket={socket}", "--skip-networking", "--log-bin=binlog", "--server-id=1"]
        command += ["--binlog-format=ROW", "--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0"]
        connect = [
            client,
            "--no-defaults",
            "-uroot",
            "-S",
            socket,
            "-NB",
            "--default-character-set=utf8mb4",
        ]

        def run(sql):
            sent = sql if isinstance(sql, bytes) else sql.encode()
            done = subprocess.run(connect, input=sent, capture_output=True)
            if done.returncode:
                raise ServerError(done.stderr[-2000:].decode(errors="replace"))
            return done.stdout.decode()

        with subprocess.Popen([*command, *options], stderr=subprocess.DEVNULL) as process:
            try:
                while subprocess.run(connect, input=b"", capture_output=True).returncode:
                    assert process.poll() is None, Path(folder, "errors.log").read_text()
                    time.sleep(0.1)
                yield data, run
            finally:
                process.kill()
