"""Carry one hook from a host to its run: `python -I -S client.py URL_FILE [gate]`.

A host waits for this on every tool call, so it imports next to nothing. Hosts run the call when a
hook crashes or times out, so with `gate` any failure becomes exit status 2, which blocks it.
"""

import _socket
import posix
import sys


def ask(url_file: str, timeout: float | None) -> bytes:
    with open(url_file, "rb") as file:
        address, _, path = file.read().removeprefix(b"http://").partition(b"/")
    host, _, port = address.partition(b":")
    body = sys.stdin.buffer.read()
    connection = _socket.socket()
    connection.settimeout(timeout)
    connection.connect((host, int(port)))
    head = b"POST /%s HTTP/1.0\r\nHost: %s\r\nContent-Length: %d\r\n\r\n"
    connection.sendall(head % (path, address, len(body)) + body)
    head, _, reply = b"".join(iter(lambda: connection.recv(65536), b"")).partition(b"\r\n\r\n")
    if head[9:12] != b"200" or not reply.endswith(b"}"):
        raise ConnectionError("no ruling came back")
    return reply


if __name__ == "__main__":
    gate = sys.argv[2:] == ["gate"]
    try:
        sys.stdout.buffer.write(ask(sys.argv[1], 600 if gate else None))
        sys.stdout.buffer.flush()
    except Exception as error:
        sys.stderr.write(f"Handrail did not answer ({error}). Stop, and tell the user.\n")
        sys.exit(2 if gate else 1)
    posix._exit(0)  # An orderly shutdown of the interpreter takes as long as the hook.
