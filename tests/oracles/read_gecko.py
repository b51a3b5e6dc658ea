"""Prints a Gecko profile's samples as folded stacks: read_gecko.py FILE [FROM_MS TO_MS]."""
import collections
import json
import sys

with open(sys.argv[1], encoding="utf-8") as file:
    profile = json.load(file)
start, end = map(float, sys.argv[2:] or ["0", "inf"])
counts = collections.Counter()
for thread in profile["threads"]:
    times = [time for _, time, _ in thread["samples"]["data"]]
    assert times == sorted(times)
    for stack, time, _ in thread["samples"]["data"]:
        names = []
        while stack is not None:
            stack, frame = thread["stackTable"]["data"][stack]
            location = thread["stringTable"][thread["frameTable"]["data"][frame][0]]
            names.append(location.rsplit(" (in ", 1)[0])
        if start <= time < end:
            counts[";".join([thread["processName"], *reversed(names)])] += 1
for line in sorted(f"{stack} {count}" for stack, count in counts.items()):
    print(line)
