"""A real MySQL or MariaDB server on loopback, for tests and benchmarks."""

import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import binsearch as bs

USER, PASSWORD = "reader", "s3cret-w0rd"
WITH_GTIDS = ["--loose-gtid-mode=ON", "--loose-enforce-gtid-consistency=ON", "--log-slave-updates"]
PRIVILEGES = ["REPLICATION SLAVE", "REPLICATION CLIENT", "SELECT"]


class ServerError(Exception):
    pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def __init__(self, folder, server, client, options):
        self.data, self.socket = folder / "data", folder / "socket"
        self._errors = folder / "errors.log"
        is_mariadb = "MariaDB" in subprocess.check_output([server, "--version"], text=True)
        self.kind = "mariadb" if is_mariadb else "mysql"
        # A starting server deletes the temporary tables in its tmpdir.
        paths = ["--no-defaults", "--user=root", f"--datadir={self.data}", f"--tmpdir={folder}"]
        if is_mariadb:
            install = ["mariadb-install-db", *paths, "--auth-root-authentication-method=normal"]
            install += ["--skip-test-db", "--force"]
        else:
            install = [server, *paths, "--initialize-insecure"]
        subprocess.run([*install, "--innodb-flush-method=nosync"], check=True, capture_output=True)
        self.port = free_port()
        self.url = f"mysql://{USER}:{PASSWORD}@127.0.0.1:{self.port}"
        settings = f"""--socket={self.socket} --bind-address=127.0.0.1 --port={self.port}
            --log-error={self._errors} --log-bin=binlog --server-id=1 --binlog-format=ROW
            --sync-binlog=0 --innodb-flush-log-at-trx-commit=0 --loose-mysqlx=OFF"""
        self._command = [server, *paths, *settings.split(), *options]
        self.client = [client, "--no-defaults", "-uroot", "-S", self.socket, "-NB"]
        self.client += ["--default-character-set=utf8mb4"]

    def start(self):
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        while subprocess.run(self.client, input=b"", capture_output=True).returncode:
            assert self._process.poll() is None, self._errors.read_text()
            time.sleep(0.1)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def run(self, sql):
        """Gives what the client printed."""
        sent = sql if isinstance(sql, bytes) else sql.encode()
        done = subprocess.run(self.client, input=sent, capture_output=True)
        if done.returncode:
            raise ServerError(done.stderr[-2000:].decode(errors="replace"))
        return done.stdout.decode()

    def add_user(self, name, privileges):
        account = f"{name}@'127.0.0.1'"
        self.run(f"""SET sql_log_bin = 0; DROP USER IF EXISTS {account};
            CREATE USER {account} IDENTIFIED BY '{PASSWORD}';
            GRANT {", ".join(privileges)} ON *.* TO {account}""")
        return self.url.replace(USER, name)

    def record(self, sql):
        """Runs the SQL, and gives the range of the log that holds it."""
        self.run("FLUSH BINARY LOGS")
        start = bs.binlog.open(self.data).end
        self.run(sql)
        return {"start": start, "stop": bs.binlog.open(self.data).end}

    def script(self, table=None, **options):
        return "\n".join(bs.binlog.open(self.data).sql(table, **options))

    def rows(self, *tables):
        selects = (f"SELECT '{table}', t.* FROM app.{table} t;" for table in tables)
        return sorted(self.run(" ".join(selects)).splitlines())


@contextmanager
def running(server, client, *options):
    with tempfile.TemporaryDirectory() as folder:
        own = Server(Path(folder), server, client, options)
        try:
            own.start()
            own.add_user(USER, PRIVILEGES)
            yield own
        finally:
            own.kill()
