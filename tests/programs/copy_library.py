"""Copies a library, each time with another build id: copy_library.py LIBRARY PREFIX COUNT.

Link it with --build-id=0x2323232323232323.
"""
import sys

original = open(sys.argv[1], "rb").read()
for number in range(int(sys.argv[3])):
    with open(f"{sys.argv[2]}{number}.so", "wb") as copy:
        copy.write(original.replace(b"#" * 8, b"%08d" % number))
