"""Throwaway database servers on the loopback interface."""

import base64
import logging
import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

# Distinctive, so that a test can search any output for it.
PASSWORD = "s3cret-Walrus"
# On tiny tables, compiling anything costs more than it saves.
TINY_SPARK = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.driver.memory": "2g",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def postgres_programs():
    """The folder of initdb and pg_ctl, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


@contextmanager
def postgres_server():
    """Yields the superuser's URL. The server has default settings, but does not sync to disk."""
    programs, port = postgres_programs(), free_port()
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="subdisc-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PASSWORD)

        def run(program, *arguments):
            command = [programs / program, "--pgdata=data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        login = ["--username=admin", "--pwfile=password", "--auth=scram-sha-256"]
        run("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")
        try:
            yield f"postgresql://admin:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@contextmanager
def clickhouse_front(chdb_url, max_session_timeout=3600):
    """Yields the URL of a stand-in for a server: ClickHouse's HTTP interface, answered by chDB.

    It checks the password, keeps sessions apart, and applies settings to one statement only.
    """
    import chdb

    path, sessions = chdb_url.removeprefix("chdb://"), {}
    login = "Basic " + base64.b64encode(f"ana:{PASSWORD}".encode()).decode()

    def answer(text, parameters):
        name = parameters.get("session_id") or uuid.uuid4()
        session = sessions[name] = sessions.get(name) or chdb.connect(path)
        known = str(session.query("SELECT name FROM system.settings", "TSV")).split()
        settings = {key: value for key, value in parameters.items() if key in known}
        session.query(f"USE {parameters.get('database', 'default')}")
        for key, value in settings.items():
            session.query(f"SET {key} = '{value}'")
        try:
            data_format = re.search(r"FORMAT (\w+)\s*$", text)
            return session.query(text, data_format[1] if data_format else "TSV").bytes()
        finally:
            for key in settings:
                session.query(f"SET {key} = DEFAULT")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            parameters = dict(parse_qsl(urlsplit(self.path).query))
            text = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
            try:
                if self.headers["Authorization"] != login:
                    raise RuntimeError(
                        "Code: 516. DB::Exception: Wrong password. (AUTHENTICATION_FAILED)"
                    )
                if int(asked := parameters.get("session_timeout", 0)) > max_session_timeout:
                    raise RuntimeError(
                        f"Code: 374. DB::Exception: Session timeout '{asked}' is larger than "
                        f"max_session_timeout: {max_session_timeout}. (INVALID_SESSION_TIMEOUT)"
                    )
                body, code = answer(parameters.get("query", "") + text, parameters), None
            except RuntimeError as error:
                body, code = str(error).encode(), re.search(r"Code: (\d+)", str(error))[1]
            self.send_response(500 if code else 200)
            if code:
                self.send_header("X-ClickHouse-Exception-Code", code)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"clickhouse://ana:{PASSWORD}@127.0.0.1:{server.server_port}/default"
        finally:
            server.shutdown()
            for session in sessions.values():
                session.close()


@contextmanager
def s3_server():
    """Yields the variables that send every S3 client to moto, and nowhere else."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
    finally:
        server.stop()


@contextmanager
def spark_session(master, settings=()):
    """A session tuned for tiny tables, whose warehouse is a temporary folder."""
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with tempfile.TemporaryDirectory(prefix="subdisc-spark-") as folder:
        every = TINY_SPARK | {"spark.sql.warehouse.dir": folder} | dict(settings)
        session = SparkSession.builder.master(master).config(map=every).getOrCreate()
        try:
            yield session
        finally:
            session.stop()
