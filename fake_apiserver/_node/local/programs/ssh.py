"""Stands in for `ssh` and `sshd`, by which MPI launchers start ranks in their workers.

A real sshd needs root and host keys. This one runs what any pod of the cluster sends it, which is
safe because nothing else can reach it. Names, ports and retries work as they do with OpenSSH.
"""

import contextlib
import getopt
import ipaddress
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from typing import BinaryIO

from fake_apiserver._node import layout

FOLDER = "/.dist-test"
LOGIN_FILE = f"{FOLDER}/login.json"

_CLIENT_OPTIONS = "46AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:p:Q:R:S:W:w:"
_SERVER_OPTIONS = "46DdeiqTtC:c:E:f:g:h:o:p:u:"
_FRAME = struct.Struct("!BI")  # A file descriptor's number and a length, or 0 and an exit code.
_FAILED = 255
_USUAL_PORT = 22


def main() -> int:
    program, *arguments = sys.argv[1:]
    try:
        return _serve(arguments) if program == "sshd" else _log_in(arguments)
    except (OSError, getopt.GetoptError) as error:
        os.write(2, f"{program}: {error}\n".encode())
        return _FAILED


def _settings(options: list[tuple[str, str]]) -> dict[str, str]:
    lines = [f"port {v}" if flag == "-p" else v for flag, v in options if flag in ("-o", "-p")]
    pairs = (line.replace("=", " ", 1).partition(" ") for line in lines)
    return {name.lower(): value.strip() for name, _, value in pairs}


def _log_in(arguments: list[str]) -> int:
    options, words = getopt.getopt(arguments, _CLIENT_OPTIONS)
    if not words:
        raise getopt.GetoptError("no host was named")
    further, command = getopt.getopt(words[1:], _CLIENT_OPTIONS)
    settings = _settings(options + further)
    host, port = words[0].rpartition("@")[2], int(settings.get("port", _USUAL_PORT))
    if _is_outside(host):  # As for `git clone`.
        os.environ["PATH"] = os.pathsep.join(e for e in os.get_exec_path() if e != FOLDER)
        os.execvp("ssh", ["ssh", *arguments])
    for left in reversed(range(max(1, int(settings.get("connectionattempts", 1))))):
        try:
            connection = socket.create_connection((host, port))
            break
        except OSError as error:
            is_name = isinstance(error, socket.gaierror)
            if not left:
                what = "Could not resolve hostname" if is_name else "connect to host"
                where = host if is_name else f"{host} port {port}"
                raise OSError(f"{what} {where}: {error.strerror}") from error
            time.sleep(1)
    connection.sendall(json.dumps(" ".join(command)).encode() + b"\n")
    has_input = ("-n", "") not in options + further
    threading.Thread(target=_send_input, args=(connection, has_input), daemon=True).start()
    with connection.makefile("rb") as frames:
        while len(head := frames.read(_FRAME.size)) == _FRAME.size:
            descriptor, number = _FRAME.unpack(head)
            if not descriptor:
                return int(number)
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(frames.read(number))
    raise OSError(f"Connection to {host} closed by remote host.")


def _is_outside(host: str) -> bool:
    try:
        address = ipaddress.IPv4Address(socket.gethostbyname(host))
    except OSError:
        return False
    return not (address in layout.PODS or address in layout.SERVICES or address.is_loopback)


def _send_input(connection: socket.socket, has_input: bool) -> None:
    with contextlib.suppress(OSError):
        while has_input and (data := os.read(0, 1 << 16)):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)


def _serve(arguments: list[str]) -> int:
    options = getopt.getopt(arguments, _SERVER_OPTIONS)[0]
    # The image's ssh_config, which is not here, may be what tells clients of another port.
    ports = {int(_settings(options).get("port", _USUAL_PORT)), _USUAL_PORT}
    servers = [socket.create_server(("", port)) for port in ports]
    if ("-D", "") not in options and os.fork():
        return 0
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # As sshd, which may be process 1.
    os.write(2, f"Server listening on 0.0.0.0 port {max(ports)}.\n".encode())
    while True:
        for server in select.select(servers, [], [])[0]:
            threading.Thread(target=_run_session, args=(server.accept()[0],), daemon=True).start()


def _run_session(connection: socket.socket) -> None:
    lock = threading.Lock()

    def forward(descriptor: int, stream: BinaryIO) -> None:
        with stream, contextlib.suppress(OSError):
            while data := stream.read(1 << 16):
                with lock:
                    connection.sendall(_FRAME.pack(descriptor, len(data)) + data)

    # A probe of the port sends nothing, or no JSON.
    with connection, contextlib.suppress(OSError, ValueError), open(LOGIN_FILE) as file:
        with connection.makefile("rb", buffering=0) as request:
            command = json.loads(request.readline())
        shell = subprocess.Popen(
            ["/bin/sh", "-c", command],
            env=json.load(file),
            bufsize=0,
            stdin=connection.fileno(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        streams = enumerate((shell.stdout, shell.stderr), start=1)
        threads = [threading.Thread(target=forward, args=each) for each in streams]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        connection.sendall(_FRAME.pack(0, code if (code := shell.wait()) >= 0 else _FAILED))
