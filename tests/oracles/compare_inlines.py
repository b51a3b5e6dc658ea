"""Compares a pprof file's frames with llvm-symbolizer's: compare_inlines.py PPROF BINARY [DEBUG]."""
import json
import os
import re
import subprocess
import sys


def output(command, lines=()):
    return subprocess.run(command, input="\n".join(lines), text=True, check=True,
                          stdout=subprocess.PIPE).stdout


def sampled_frames(pprof, binary):
    """From each address in the binary to its (function, file, line), innermost first."""
    raw = output(["go", "tool", "pprof", "-symbolize=none", "-raw", pprof])
    locations, mappings = raw.split("\nLocations\n")[1].split("Mappings\n")
    mapping = re.search(rf"^(\d+): \S+ \S*/{re.escape(binary)} ", mappings, re.M)[1]
    frames = {}
    for line in locations.splitlines():
        head = re.match(r"\s*\d+: (0x\w+) (?:M=(\d+) )?", line)
        if head:
            current = frames.setdefault(head[1], []) if head[2] == mapping else []
        name, file, number = re.match(r"\s*(.*) (\S*?):(\d+)(?::\d+)? s=",
                                      line[head.end():] if head else line).groups()
        current.append((name, os.path.basename(file), int(number)))
    return frames


pprof, binary = sys.argv[1:3]
ours = sampled_frames(pprof, os.path.basename(binary))
answers = [json.loads(line)["Symbol"] for line in output(
    ["llvm-symbolizer", "--no-demangle", "--output-style=JSON", "-e", sys.argv[-1]],
    ours).splitlines()]
mangled = sorted({frame["FunctionName"] for answer in answers for frame in answer} - {""})
readable = dict(zip(mangled, output(["c++filt", "-i", "-r"], mangled).splitlines()))
differing = 0
for (address, frames), answer in zip(ours.items(), answers):
    theirs = [(readable.get(frame["FunctionName"]), os.path.basename(frame["FileName"]),
               frame["Line"]) for frame in answer]
    # The outermost name is a symbol's, and each tool has its choice among aliases.
    if frames[:-1] != theirs[:-1] or (theirs[-1][2] and frames[-1][1:] != theirs[-1][1:]):
        differing += 1
        print(address, frames, theirs, sep="\n  ", file=sys.stderr)
print(json.dumps({"addresses": len(ours), "differing": differing,
                  "inlined": sum(len(frames) > 1 for frames in ours.values())}))
