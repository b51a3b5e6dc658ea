"""Compares the hottest functions' total shares with another profiler's, from the same run.

shares.py THEIRS OURS.folded exact|guessed, where THEIRS is a .cpuprofile or the text of `jfr print`.
OURS has all frames, annotated. Fails if a share differs by more than 3 points. If their innermost
frames are guessed, the functions with the most time of their own are only shown.
"""
import collections
import json
import re
import sys

TOLERANCE = 3
# V8's profiler gives the collector's time no callers. Flight Recorder takes no sample while a
# thread is outside Java code, nor while it is starting itself.
UNSEEN_IN_V8 = re.compile(r"Heap::CollectGarbage")


def v8_stacks(path):
    profile = json.load(open(path))
    nodes = {node["id"]: node for node in profile["nodes"]}
    parents = {child: node["id"] for node in nodes.values() for child in node.get("children", [])}
    # Its samples come at uneven times, so each counts for the milliseconds until the next.
    for at, microseconds in zip(profile["samples"], profile["timeDeltas"][1:]):
        stack = []
        while at in parents:
            if nodes[at]["callFrame"]["url"]:
                stack.insert(0, nodes[at]["callFrame"]["functionName"] or "(anonymous)")
            at = parents[at]
        yield stack, microseconds / 1000


def flight_recorder_stacks(path):
    for event in open(path).read().split("jdk.ExecutionSample {")[1:]:
        if 'sampledThread = "main"' in event:
            yield re.findall(r"^    (\S+?)\(", event, re.MULTILINE)[::-1], 1


def our_stacks(path, is_v8, is_filtered):
    for line in open(path):
        text, count = line.rsplit(" ", 1)
        frames = text.split(";")
        user = [frame for frame in frames if not frame.endswith("_[k]")]
        stack, in_language = [], False
        for before, frame in zip(user, user[1:]):
            # A language's frame comes after the code that runs it, or after the one that it is inlined into.
            in_language = frame.endswith("_[i]") and in_language or frame.endswith("_[j]") and not in_language and bool(
                re.match(r"(native )?nmethod|Interpreter|\w+ code_|interpreter_|Builtins_", before))
            if in_language:
                stack.append(frame[:-4])
        is_unseen = UNSEEN_IN_V8.search(text) if is_v8 else not in_language
        if not (is_filtered and is_unseen) and (is_v8 or "javac.Main.main" in text):
            yield stack, int(count) / (1000 if is_v8 else 1)


def shares(stacks):
    own, total, samples = collections.Counter(), collections.Counter(), 0
    for stack, count in stacks:
        if stack:
            samples += count
            own[stack[-1]] += count
            total.update(dict.fromkeys(stack, count))
    return own, {name: 100 * count / samples for name, count in total.items()}, samples


theirs_path, ours_path, leaves = sys.argv[1:]
is_v8 = theirs_path.endswith(".cpuprofile")
their_own, theirs, their_count = shares((v8_stacks if is_v8 else flight_recorder_stacks)(theirs_path))
_, everything, _ = shares(our_stacks(ours_path, is_v8, False))
_, ours, our_count = shares(our_stacks(ours_path, is_v8, True))
theirs.pop("(anonymous)", None)
# The functions near the root are in every stack, and would prove nothing.
by_total = [name for name in sorted(theirs, key=theirs.get, reverse=True) if theirs[name] < 90][:10]
by_own = [name for name, _ in their_own.most_common() if name in theirs][:10]
print(f"# {their_count:.0f} samples of theirs, and {our_count:.0f} of ours. Theirs, ours, and ours with what they cannot see:")
for name in dict.fromkeys(by_total + by_own):
    print(f"# {theirs[name]:5.1f} {ours.get(name, 0):5.1f} {everything.get(name, 0):5.1f}  {name}")
of_total, of_own = (max(abs(theirs[name] - ours.get(name, 0)) for name in names) for names in (by_total, by_own))
print(f"# The largest difference is {of_total:.1f} points in the ten hottest by total time, and {of_own:.1f} by own time.")
sys.exit(max(of_total, of_own if leaves == "exact" else 0) > TOLERANCE or min(their_count, our_count) < 2000)
