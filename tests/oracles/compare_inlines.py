"""Compares our frames with llvm-symbolizer's, at a pprof file's addresses or at every instruction.

compare_inlines.py PPROF|everywhere BINARY [DEBUG_FILE]
"""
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


def all_frames(binary):
    """The same, for each instruction but padding."""
    code = output(["objdump", "-d", "-j", ".text", "--no-show-raw-insn", binary])
    addresses = [f"0x{address}" for address, text in re.findall(r"^ *(\w+):\t(.*)", code, re.M)
                 if not re.search(r"nop|int3|xchg +%ax,%ax", text)]
    frames = {}
    for line in output(["name-addresses", binary], addresses).splitlines():
        address, name, file, number = line.split("\t")
        frames.setdefault(address, []).append((name, os.path.basename(file), int(number)))
    return frames


def same_frame(ours, theirs):
    """Without a linkage name, llvm-symbolizer gives a C++ function's name without its scopes."""
    return ours == theirs or (ours[0].endswith(f"::{theirs[0]}") and ours[1:] == theirs[1:])


pprof, binary = sys.argv[1:3]
ours = (all_frames(binary) if pprof == "everywhere"
        else sampled_frames(pprof, os.path.basename(binary)))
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
    if (len(frames) != len(theirs) or not all(map(same_frame, frames[:-1], theirs[:-1]))
            or (theirs[-1][2] and frames[-1][1:] != theirs[-1][1:])):
        differing += 1
        print(address, frames, theirs, sep="\n  ", file=sys.stderr)
print(json.dumps({"addresses": len(ours), "differing": differing,
                  "inlined": sum(len(frames) > 1 for frames in ours.values())}))
