"""Compares the bytes of the leading allocation sites with heaptrack's, from another run.

heap_sites.py THEIRS OURS.folded INTERVAL, where THEIRS is heaptrack's unpacked data file and OURS
has no inlined frames. A site is the innermost function that has a name in both.
"""
import collections
import math
import sys

theirs_path, ours_path, interval = sys.argv[1:]
strings, functions, traces, kinds = [""], [""], [(0, 0)], []
calls = collections.Counter()
for line in open(theirs_path, errors="replace"):
    tag, *fields = line.split() or ["#"]
    if tag == "s":
        strings.append(line.rstrip("\n").split(" ", 2)[2])
    elif tag == "i":
        # The function comes first, and then any that are inlined into it.
        functions.append(strings[int(fields[2], 16)] if len(fields) > 2 else "")
    elif tag in ("t", "a"):
        (traces if tag == "t" else kinds).append((int(fields[0], 16), int(fields[1], 16)))
    elif tag == "+":
        calls[int(fields[0], 16)] += 1

our_stacks = [(text.split(";")[:0:-1], int(count)) for text, count in (line.rsplit(" ", 1) for line in open(ours_path))]
their_stacks = []
for kind, count in calls.items():
    size, trace = kinds[kind]
    stack = []
    while trace:
        function, trace = traces[trace]
        stack.append(functions[function])
    their_stacks.append((stack, size * count))

shared = {name for stack, _ in our_stacks for name in stack} & set(functions)
ours, theirs = collections.Counter(), collections.Counter()
for sites, stacks in (ours, our_stacks), (theirs, their_stacks):
    for stack, size in stacks:
        sites[next((name for name in stack if name in shared), "")] += size

agrees = len(theirs) >= 3
for name, size in theirs.most_common(5):
    # A site's samples vary no more than a Poisson count does. The two runs differ a little too.
    allowed = 4 * math.sqrt(size * int(interval)) + size / 100
    print(f"{size:12} {ours[name]:12} {100 * (ours[name] - size) / size:+6.2f}% of {100 * allowed / size:.2f}%  {name}")
    agrees &= abs(ours[name] - size) <= allowed
sys.exit(not agrees)
