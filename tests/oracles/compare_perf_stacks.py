"""Compares two outputs of `perf script` for one recording, sample by sample: THEIRS OURS"""

import collections
import json
import sys


def stacks(path):
    with open(path, encoding="utf-8", errors="replace") as file:
        for sample in file.read().strip().split("\n\n"):
            frames = [line.strip() for line in sample.split("\n")[1:]]
            # At the end of a snapshot, libunwind adds a frame whose address it could not read.
            yield [frame for frame in frames if not frame.startswith("ffffffffffffffff")]


def is_in_no_file(stack):
    """The recorded programs generate no code, so such a frame is invented."""
    return any(frame.endswith(("([unknown])", "(//anon)", "([stack])", "([heap])")) for frame in stack)


tally = collections.Counter(dict.fromkeys(("same", "longer", "truer", "shorter", "different"), 0))
for theirs, ours in zip(stacks(sys.argv[1]), stacks(sys.argv[2]), strict=True):
    if ours == theirs:
        verdict = "same"
    elif ours[: len(theirs)] == theirs:
        verdict = "longer"
    elif is_in_no_file(theirs) and not is_in_no_file(ours):
        verdict = "truer"
    else:
        verdict = "shorter" if theirs[: len(ours)] == ours else "different"
        print(verdict, theirs[:6], ours[:6], len(theirs), len(ours), file=sys.stderr)
    tally.update({verdict: 1, "samples": 1, "frames": len(ours)})
print(json.dumps(tally))
