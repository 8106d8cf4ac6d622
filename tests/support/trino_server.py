"""A throwaway Trino on the loopback interface, with TLS, a password and tokens."""

import base64
import hashlib
import hmac
import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from support.servers import PASSWORD, free_port

_PLUGINS = ("memory", "tpch", "iceberg", "password-authenticators")
_TOKEN_KEY = b"a key that signs the tokens of these tests alone, and no others at all"
_JVM = ("-Xms3G", "-Xmx3G", "-Xmn1500M", "-XX:+UseParallelGC", "-XX:ReservedCodeCacheSize=512M")
# On tiny tables, planning or compiling well costs more than it saves.
_TINY_JVM = ("-XX:TieredStopAtLevel=1",)
_TINY_TRINO = {
    "task.concurrency": 1,
    "optimizer.optimize-hash-generation": "false",
    "optimizer.join-reordering-strategy": "NONE",
    "enable-stats-calculator": "false",
    "enable-dynamic-filtering": "false",
    "query.remote-task.enable-adaptive-request-size": "false",
}
_SECONDS_TO_START = 300


def trino_home():
    """The folder with Trino's `lib` and `plugin`, which `make test-trino` installs."""
    return Path(home) if (home := os.environ.get("TRINO_HOME")) else None


@dataclass(frozen=True)
class TrinoServer:
    port: int
    tls_port: int
    certificate: Path

    def url(self, path="memory/default"):
        return f"trino://ana@127.0.0.1:{self.port}/{path}"

    def connect(self, catalog="memory", schema="default", **settings):
        from trino.dbapi import connect

        return connect("127.0.0.1", self.port, "ana", catalog=catalog, schema=schema, **settings)

    @property
    def token(self):
        def encoded(raw):
            return base64.urlsafe_b64encode(raw).rstrip(b"=")

        parts = ({"alg": "HS256"}, {"sub": "ana"})
        signed = b".".join(encoded(json.dumps(part).encode()) for part in parts)
        return (signed + b"." + encoded(hmac.digest(_TOKEN_KEY, signed, "sha256"))).decode()


@contextmanager
def trino_server(workers=0, *, is_tiny=True):
    """Its catalogs are `memory`, `tpch` and `iceberg`. With no workers, one process does all."""
    with tempfile.TemporaryDirectory(prefix="subdisc-trino-") as name, ExitStack() as nodes:
        folder = Path(name)
        server = TrinoServer(free_port(), free_port(), folder / "certificate.pem")
        shared = {
            "discovery.uri": f"http://127.0.0.1:{server.port}",
            "internal-communication.shared-secret": _TOKEN_KEY.decode(),
            "node.environment": "tests",
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "http-server.log.enabled": "false",
            "plugin.dir": _plugins(folder),
            "memory.heap-headroom-per-node": "500MB",
            "query.max-memory-per-node": "2GB",
            # Finished work holds its plans in memory.
            "task.info.max-age": "10s",
            "query.min-expire-age": "10s",
            "query.max-history": 50,
            **(_TINY_TRINO if is_tiny else {}),
        }
        jvm = _JVM + _TINY_JVM * is_tiny
        coordinator = shared | _security(folder, server)
        coordinator |= {
            "http-server.http.port": server.port,
            "node-scheduler.include-coordinator": str(not workers).lower(),
        }
        started = [nodes.enter_context(_node(folder / "coordinator", coordinator, jvm))]
        for at in range(workers):
            own = shared | {"coordinator": "false", "http-server.http.port": free_port()}
            started.append(nodes.enter_context(_node(folder / f"worker{at}", own, jvm)))
        _wait_for(server, started)
        yield server


def _plugins(folder):
    (folder / "plugin").mkdir()
    for each in _PLUGINS:
        (folder / "plugin" / each).symlink_to(trino_home() / "plugin" / each)
    return folder / "plugin"


def _security(folder, server):
    key = folder / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", server.certificate]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    (folder / "both.pem").write_text(key.read_text() + server.certificate.read_text())
    (folder / "token.key").write_bytes(base64.b64encode(_TOKEN_KEY))
    hashed = hashlib.pbkdf2_hmac("sha1", PASSWORD.encode(), b"salt", 1000)
    (folder / "passwords").write_text(f"ana:1000:{b'salt'.hex()}:{hashed.hex()}\n")
    checker = {"password-authenticator.name": "file", "file.password-file": folder / "passwords"}
    _write(folder / "coordinator/etc/password-authenticator.properties", checker)
    return {
        "http-server.https.enabled": "true",
        "http-server.https.port": server.tls_port,
        "http-server.https.keystore.path": folder / "both.pem",
        "http-server.authentication.type": "PASSWORD,JWT",
        "http-server.authentication.jwt.key-file": folder / "token.key",
        "http-server.authentication.allow-insecure-over-http": "true",
    }


def _write(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))


@contextmanager
def _node(folder, settings, jvm):
    catalogs = {
        "memory": {"memory.max-data-per-node": "1GB"},
        "tpch": {},
        "iceberg": {
            "iceberg.register-table-procedure.enabled": "true",
            "iceberg.catalog.type": "TESTING_FILE_METASTORE",
            "hive.metastore.catalog.dir": (folder.parent / "lake").as_uri(),
        },
    }
    for name, own in catalogs.items():
        _write(folder / f"etc/catalog/{name}.properties", {"connector.name": name, **own})
    _write(folder / "etc/config.properties", settings | {"node.id": folder.name})
    # conda-forge installs the Java that this release of Trino needs.
    java = shutil.which("java", path=trino_home().parents[1] / "bin") or "java"
    options = ["-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties", *jvm]
    command = [java, *options, "-cp", f"{trino_home()}/lib/*", "io.trino.server.TrinoServer"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            yield process, folder / "log"
        finally:
            process.kill()


def _wait_for(server, nodes):
    from trino.exceptions import Error

    active = "SELECT count(*) FROM system.runtime.nodes WHERE state = 'active'"
    for _ in range(_SECONDS_TO_START):
        for process, log in nodes:
            assert process.poll() is None, log.read_text()[-3000:]
        if all("SERVER STARTED" in log.read_text() for _, log in nodes):
            with suppress(Error), server.connect() as connection:
                found = connection.cursor().execute(active).fetchall()
                connection.cursor().execute("SELECT count(*) FROM tpch.tiny.nation").fetchall()
                if found == [[len(nodes)]]:
                    return
        time.sleep(1)
    raise TimeoutError("Trino did not start.")
