"""Runs a program with a terminal for its standard output."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import termios

import harness


def on_terminal(name, *args, columns=80, env=None):
    """What the terminal is sent. Colour is off unless `env` empties NO_COLOR."""
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    env = {**os.environ, "LC_ALL": "C.UTF-8", "TERM": "xterm", "NO_COLOR": "1", **(env or {})}
    command, shown = [harness.program(name), *map(str, args)], b""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=slave, stderr=slave, env=env):
        os.close(slave)
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(master, 1 << 16):
                shown += chunk
    os.close(master)
    return shown.decode().replace("\r\n", "\n")
