"""Stands in for Pyroscope in the guest, where Python has only its built-in modules.

For each upload, it writes a line to `pushed`: the service, and which known programs it has.
"""
import _socket
import zlib

PROGRAMS = b"shop", b"cache", b"late", b"bystander"


def unquote(text):
    first, *rest = text.split(b"%")
    return first + b"".join(bytes([int(part[:2], 16)]) + part[2:] for part in rest)


def receive(connection):
    data = b""
    while b"\r\n\r\n" not in data:
        data += connection.recv(65536)
    head, body = data.split(b"\r\n\r\n", 1)
    while len(body) < int(head.split(b"Content-Length: ")[1].split()[0]):
        body += connection.recv(65536)
    return unquote(head.split(b"name=")[1].split(b"&")[0]), zlib.decompress(body, 31)


listener = _socket.socket()
listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
listener.bind(("127.0.0.1", 4040))
listener.listen()
with open("pushed", "wb", buffering=0) as log:
    print("ready", flush=True)
    while True:
        client = _socket.socket(fileno=listener._accept()[0])
        name, profile = receive(client)
        # A string of pprof's table is its length, then its bytes.
        log.write(b" ".join([name, *(p for p in PROGRAMS if bytes([len(p)]) + p in profile)]) + b"\n")
        client.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
        client.close()
