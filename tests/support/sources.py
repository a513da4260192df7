"""What the tests of lib/source share."""

import json
import random
import re
import socket
import time

import harness


def write(folder, files):
    """Makes files from {path: bytes or size}. Those given by size get seeded bytes. Returns {path: bytes}."""
    made = {}
    for name, content in files.items():
        made[name] = random.Random(name).randbytes(content) if isinstance(content, int) else content
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(made[name])
    return made


def drive(*args, **options):
    """Runs tests/drivers/source.c. `.count` holds its counters."""
    result = harness.run("source", *args, **options)
    result.count = {key: int(value) for key, value in re.findall(r"(bytes|requests|retries)=(\d+)", result.err)}
    return result


def models(mode, reference, **options):
    return [json.loads(line) for line in drive(mode, reference, **options).out.splitlines()]


def locate(reference, **options):
    return models("locate", reference, **options)[0]


def names(model, key="parts"):
    return [origin["name"] for origin in model[key]]


def failure(*args, status=1, **options):
    result = drive(*args, status=status, **options)
    assert result.stdout == b"" and "try:" in result.err
    return result.err


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


def await_port(port, process, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return socket.create_connection(("127.0.0.1", port)).close()
        except ConnectionRefusedError:
            assert process.poll() is None and time.monotonic() < deadline, "the server did not start"
            time.sleep(0.05)
