"""Writes a perf.data of four samples in the kernel, of which three get their user frames later.

It takes the path of `chains`, and on stdin its disassembly.
"""
import re
import struct
import sys

KERNEL, DEFERRED = 2**64 - 128, 2**64 - 640
code = sys.stdin.read()
leaf = int(re.search(r"^(\w+) <leaf>:", code, re.M)[1], 16)
returns = [int(re.search(rf"<{caller}>:\n(?:.+\n)*?.*call .*<{callee}>\n *(\w+):", code)[1], 16)
           for caller, callee in (("middle", "leaf"), ("outer", "middle"))]


def record(kind, body, misc=0):
    return struct.pack("<I2H", kind, misc, 8 + len(body)) + body


def trailer(time):
    return struct.pack("<2IQ", 7, 7, time)


def sample(time, cookie):
    return record(9, trailer(time) + struct.pack("<6Q", 4, KERNEL, 2**64 - 2**31, DEFERRED, cookie, 0), 1)


# TID, TIME, CALLCHAIN and BRANCH_STACK, with sample_id_all.
attr = struct.pack("<2I5Q", 1, 128, 0, 1000000, 0x826, 0, 1 << 18).ljust(136, b"\0")
path = sys.argv[1].encode()
path += bytes(8 - len(path) % 8)
sys.stdout.buffer.write(b"".join([
    b"PERFILE2", struct.pack("<Q", 16), record(64, attr),
    record(1, struct.pack("<2I3Q", 7, 7, 0x401000, 0x1000, 0x1000) + path + trailer(1), 2),
    sample(2, 55), sample(3, 55), record(22, struct.pack("<5Q", 55, 3, leaf, *returns) + trailer(5), 2),
    sample(4, 55), sample(6, 56)]))
