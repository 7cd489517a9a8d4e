import json
import os
import socket
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import pytest

import everbloom
from everbloom import _native

SERVICES = ["s3", "master", "volume", "filer"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "seen.db"


@pytest.fixture
def store(path):
    with everbloom.open(path, sync_every=10) as store:
        yield store


@pytest.fixture
def keys(store):
    """A filter whose false positives are too rare to meet."""
    return store.filter("keys", capacity=1000, fp_rate=1e-12)


@pytest.fixture
def python(tmp_path):
    """Runs a script in a process of its own, beside the store of `path`."""

    def run(script, status=0):
        command = [sys.executable, "-c", "import everbloom\n" + textwrap.dedent(script)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert (done.returncode, done.stderr) == (status, "")
        return done.stdout

    return run


@pytest.fixture(params=["directory", pytest.param("s3", marks=pytest.mark.s3)])
def location(request, tmp_path):
    """An empty place for a seen-set, and the options that reach it."""
    if request.param == "directory":
        return str(tmp_path / "seen"), {}
    return f"s3://bucket/{uuid.uuid4()}", request.getfixturevalue("seaweed")


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    """Starts SeaweedFS on loopback alone, with a bucket called `bucket`."""
    home = tmp_path_factory.mktemp("s3")
    credentials = [{"accessKey": "dummy-id", "secretKey": "dummy-secret"}]
    identities = [{"name": "test", "actions": ["Admin"], "credentials": credentials}]
    (home / "identities.json").write_text(json.dumps({"identities": identities}))
    held = {name: [socket.create_server(("127.0.0.1", 0)) for _ in range(2)] for name in SERVICES}
    ports = {name: [each.getsockname()[1] for each in pair] for name, pair in held.items()}
    # By default it listens on the machine's outside address, and on 8181 for Iceberg.
    flags = """server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
        -s3 -s3.config=identities.json -s3.port.iceberg=0 -s3.ip.bind=127.0.0.1
        -s3.localSocket=s3.sock -filer.localSocket=filer.sock -master.volumeSizeLimitMB=256
        -volume.max=64 -volume.minFreeSpace=0 -volume.preStopSeconds=0 -master.electionTimeout=1s"""
    command = [os.environ["WEED"], *flags.split()]
    for name, (http, grpc) in ports.items():
        command += [f"-{name}.port={http}", f"-{name}.port.grpc={grpc}"]
        for each in held[name]:
            each.close()
    options = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3'][0]}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{ports['s3'][0]}",
        "AWS_ACCESS_KEY_ID": "dummy-id",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    }
    with (home / "log").open("w") as log:
        environment = {"HOME": str(home), "TMPDIR": str(home)}
        server = subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log)
    try:
        make_bucket(server, home, options)
        yield options
    finally:
        server.kill()
        server.wait()
        # No option moves these.
        for name, (_, grpc) in ports.items():
            Path(f"/tmp/seaweedfs-{name}-grpc-{grpc}.sock").unlink(missing_ok=True)


def make_bucket(server, home, options):
    # Its SDK would otherwise ask the cloud's metadata service for a region.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    import pyarrow.fs

    bucket = pyarrow.fs.S3FileSystem(
        endpoint_override=options["AWS_ENDPOINT_URL"],
        access_key=options["AWS_ACCESS_KEY_ID"],
        secret_key=options["AWS_SECRET_ACCESS_KEY"],
        region="us-east-1",
        allow_bucket_creation=True,
    )
    everbloom.open(home / "ready.db").close()
    deadline = time.monotonic() + 180
    while True:
        try:
            bucket.create_dir("bucket")
            return _native.backup(home / "ready.db", "s3://bucket/ready", options, 0)
        except OSError:
            assert server.poll() is None, (home / "log").read_text()
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
