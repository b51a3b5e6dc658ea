"""Stands in for Pyroscope, and enforces its limits: server.py PORT DIRECTORY [FAULT [CERTIFICATE]].

It keeps each profile that it accepts, and a line about it in requests.json.
"""
import gzip
import http.server
import json
import pathlib
import re
import ssl
import sys
import time
import urllib.parse

port, directory, fault = int(sys.argv[1]), pathlib.Path(sys.argv[2]), (sys.argv[3:] + [""])[0]
requests = first_request = 0


def varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        shift, at = shift + 7, at + 1
        if data[at - 1] < 128:
            return value, at


def fields(data, wanted):
    at = 0
    while at < len(data):
        key, at = varint(data, at)
        value, at = varint(data, at)
        if key & 7 == 2:
            value, at = data[at:at + value], at + value
        if key >> 3 == wanted:
            yield value


def judge(query, body):
    name = re.fullmatch(r"[\w./-]+\{((?:[\w.]+=[^,}]*,?)*)\}", query["name"], re.ASCII)
    if not name or query["format"] != "pprof" or name[1].count("=") > 26:
        return 400
    profile = gzip.decompress(body)
    if not time.time() - 3600 < next(fields(profile, 9)) / 1e9 < time.time() + 600:
        return 422
    samples = list(fields(profile, 2))
    if len(profile) > 4 << 20 or len(samples) > (3 if fault == "small" else 16000):
        return 422
    if len(profile) + len(query["name"]) > (50000 if fault == "narrow" else 2 << 20):
        return 429
    strings = [text.decode() for text in fields(profile, 6)]
    depths = [sum(byte < 128 for byte in ids) for sample in samples for ids in fields(sample, 1)]
    if max(depths) > 1000 or any("-" in strings[next(fields(kind, 1))] for kind in fields(profile, 1)):
        return 422
    return 200 if all(any(fields(item, 1)) for kind in (3, 4, 5) for item in fields(profile, kind)) else 422


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        global requests, first_request
        requests += 1
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        body = self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(1000 * (fault == "hang"))
        status = judge(query, body) if url.path == "/ingest" else 404
        status = {"busy": {1: 429, 2: 503}.get(requests, status), "deny": 401}.get(fault, status)
        if fault == "proxy":
            first_request = first_request or time.time()
            status = 503 if requests == 1 else 400 if time.time() < first_request + 2 else status
        if status == 200:
            (directory / f"pushed-{requests}.pb.gz").write_bytes(body)
            with open(directory / "requests.json", "a") as log:
                print(json.dumps({**query, **self.headers}), file=log)
        self.send_response(status)
        if fault == "proxy" and status == 503:
            self.send_header("Retry-After", "2")
        self.end_headers()


server = http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler)
if sys.argv[4:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[4])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print("ready", flush=True)
server.serve_forever()
