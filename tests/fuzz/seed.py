"""Writes a first corpus for each fuzz target: seed.py DIRECTORY."""
import gzip
import pathlib
import shutil
import struct
import subprocess
import sys

CODE, TABLE = 0x1000, 0x4000
tests = pathlib.Path(__file__).resolve().parent.parent
top = pathlib.Path(sys.argv[1])
top.mkdir(parents=True, exist_ok=True)


def seed(target, *contents):
    (top / target).mkdir(exist_ok=True)
    for number, content in enumerate(contents):
        (top / target / f"seed-{number}").write_bytes(content)


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def library(*flags):
    output("gcc", "-O2", "-shared", "-fPIC", "-Wl,-z,noseparate-code", *flags,
           tests / "programs/plugin.c", "-o", top / "library")
    return (top / "library").read_bytes()


def code(triple, program="stopped"):
    output("clang", f"--target={triple}", "-O2", "-c", tests / f"programs/{program}.c", "-o", top / "object")
    return output("llvm-objcopy", "-O", "binary", "-j", ".text", top / "object", "-")


def macho(arch):
    linker = pathlib.Path(shutil.which("clang")).resolve().with_name("ld64.lld")
    output("clang", f"--target={arch}-apple-macos11", "-O2", "-fno-stack-protector", "-c", tests / "programs/plugin.c",
           "-o", top / "object")
    output(linker, "-dylib", "-arch", arch, "-platform_version", "macos", "11", "11", top / "object", "-o", top / "library")
    return (top / "library").read_bytes()


def package(version):
    output("clang", "-O2", f"-gdwarf-{version}", "-gsplit-dwarf", "-ffunction-sections", "-c", tests / "programs/frames.c",
           "-o", top / "split.o")
    output("gcc", top / "split.o", "-o", top / "split")
    output("llvm-dwp", top / "split.dwo", "-o", top / "split.dwp")
    return (top / "split.dwp").read_bytes()


def relative(source, target):
    return (target - source) & 0x7fffffff


def entry(body):
    return struct.pack("<I", len(body)) + body


def chunks(file):
    at = 12
    while at < len(file):
        size, = struct.unpack_from("<I", file, at + 4)
        yield subprocess.run(["zstd", "-d"], input=file[at + 20:at + 20 + size], check=True,
                             stdout=subprocess.PIPE).stdout
        at += 20 + size


def go_table():
    names, files, values = b"\0main.f\0runtime.systemstack\0", b"f.go\0", bytes([0, 2, 4, 32, 60, 0, 4, 64, 0, 0, 0])
    record = struct.pack("<10I4B5I", 0, 1, 0, 0, 1, 6, 6, 3, 0, 1, 0, 0, 0, 4, 0, 0, 1, 0, 0) + bytes(8)
    parts = [names, bytes(4), files, values, struct.pack("<3I", 0, 12, 64) + record]
    offsets = [72 + sum(map(len, parts[:i])) for i in range(5)]
    table = struct.pack("<I4B8Q", 0xfffffff1, 0, 0, 1, 8, 1, 1, CODE, *offsets) + b"".join(parts)
    table += bytes(-len(table) % 8)
    calls = TABLE + len(table) + 8 * 41
    module = struct.pack("<41Q", TABLE, TABLE + 72, *[0] * 20, CODE, *[0] * 17, calls)
    return table + module + struct.pack("<4I", 0, 1, 2, 0) * 40


common = entry(bytes(4) + b"\1zPLR\0\1\x78\x10\7\3" + bytes(4) + b"\3\3\x0c\7\x08\x90\1")
frames = common + entry(struct.pack("<3IBI", len(common) + 4, CODE, 64, 4, TABLE) +
                        b"\x41\x0e\x10\x86\2\x43\x0d\6\x0a\x44\x0f\3\x77\x08\6\x41\x0b")
index = b"\1\3\3\3" + struct.pack("<4I", TABLE + 20, 1, CODE, TABLE + 20 + len(common))
seed("cfi", b"\0" + frames, b"\2" + frames, b"\x82" + index + frames)
seed("expression", b"\0\x77\x08\x80\0\x3f\x1a\x3b\x2a\x33\x24\x22")
codes = [code(triple) for triple in ("x86_64-linux-gnu", "i386-linux-gnu", "aarch64-linux-gnu")]
seed("analysis", *(bytes([kind + number]) + text for number, text in enumerate(codes) for kind in (0, 129)))
seed("walk", *(bytes([kind, 3]) + bytes(range(0, 248, 4)) + text for kind, text in zip((1, 6, 2), codes)))
seed("go", b"\0" + go_table())
seed("sframe", *(b"\0" + struct.pack("<HBBBbbB5I", 0xdee2, version, 1, 3, 0, -8, 0, 1, 2, 7, 0, 20) +
                 struct.pack("<i3I4B", CODE - TABLE, 64, 0, 2, 0, 0, 0, 0) + bytes([0, 3, 8, 1, 5, 16, 240])
                 for version in (1, 2)),
     b"\0" + struct.pack("<HBBBbbB5IqIIH3B", 0xdee2, 3, 1, 3, 0, -8, 0, 1, 1, 12, 0, 16,
                        CODE - TABLE, 64, 0, 1, 0, 1, 0) + bytes([0, 10, 51, 248, 0, 51, 0]))
seed("elf", library(), library("-m32"), library("-s", "-Wa,--gsframe"))
seed("symbols", library())
thin = [macho(arch) for arch in ("x86_64", "arm64")]
seed("macho", *thin, struct.pack(">7I", 0xcafebabe, 1, 0x1000007, 3, 32, len(thin[0]), 0) + bytes(4) + thin[0])
pages = (struct.pack("<I2H4I", 2, 8, 2, CODE, 0x01020011, CODE + 64, 0x03041800),
         struct.pack("<I4H3I", 3, 12, 2, 20, 1, 0, 1 << 24 | 64, 0x04000103))
seed("compact", *(bytes([arch]) + struct.pack("<14I", 1, 28, 1, 32, 0, 32, 2, 0x02081401, CODE, 56, 0, CODE + 128, 0, 0) + page
                  for arch in (0, 1) for page in pages))
seed("exidx", b"\x18" + struct.pack("<10I", relative(TABLE, CODE), 0x8002abb0, relative(TABLE + 8, CODE + 32), 12,
                                   relative(TABLE + 16, CODE + 64), 12, 0x8101b103, 0x97c98184, 4, 0x00b20088))
seed("epilogue", *(bytes([kind + options]) + code(triple, "frames")[start:start + 250] for options in (0, 4, 28) for start in (0, 64, 256)
                   for kind, triple in ((0, "x86_64-linux-gnu"), (1, "armv7-linux-gnueabihf"), (3, "thumbv7-linux-gnueabihf"))))
# A table, an FDE for the code at 112, that code, a stack at 128 that returns into it, and the registers.
seed("cursor", (struct.pack("<4I", 0, 0, 112, 16 + len(common)) + common +
                entry(struct.pack("<3IBI", len(common) + 4, 0x1070, 16, 4, 0) + b"\x41\x0e\x10\x86\2")).ljust(112, b"\0") +
     b"\x55\xff\xd0\x5d\xc3".ljust(16, b"\xcc") + struct.pack("<8Q", *[0x1090, 0x1073] * 4) + bytes([115] + [128] * 16))
seed("dwp", package(5))
seed("folded", b"app;main;f_[k] 3\r\napp;[incomplete: no rule];g_[i] 1 2\n")
seed("perf_script", b"# note\nmy app 1/2 [003] 4.5: 6 cpu-clock: \n\t1f f+0x1 (inlined)\n\t1f g (/app)\n\n"
     b"  dd 7 8.9: 10 page-faults: ffffffff81000000 h+0x2 ([kernel.kallsyms])\n")
seed("pprof", b"".join(bytes([number << 3 | 2, len(body)]) + body for number, body in (
    (1, b"\x08\1\x10\2"), (2, b"\x0a\1\1\x12\1\5\x1a\4\x08\3\x18\7"), (3, b"\x08\1\x28\3"),
    (4, b"\x08\1\x10\1\x22\2\x08\1"), (5, b"\x08\1\x10\3"), (6, b""), (6, b"cpu"), (6, b"nanoseconds"),
    (6, b"pid"))))
seed("compressed", gzip.compress(b"{\"a\": 1}") * 2, output("zstd", "-c", tests / "programs/plugin.c"))
capture = (tests / "data/version-1.0.unspool").read_bytes()
heap = (tests / "data/version-1.1-heap.unspool").read_bytes()
seed("capture", capture, b"".join(chunks(capture)), b"".join(chunks(heap)))
attr = struct.pack("<2I5Q", 1, 128, 0, 999, 0x3027, 0, 1 << 18).ljust(80, b"\0") + struct.pack("<QI", 0xff0fff, 64)
records = [(64, attr.ljust(136, b"\0")), (3, struct.pack("<2I8s2Q", 1, 1, b"app", 1, 1)),
           (10, struct.pack("<2I6Q2I8s2Q", 1, 1, CODE, CODE, 0, 0, 0, 0, 5, 2, b"/app", 1, 2)),
           (9, struct.pack("<29Q", CODE, 1, 3, 1, CODE, 2, *range(20), 8, 0, 8)), (68, b"")]
body = b"".join(struct.pack("<I2H", kind, 0, 8 + len(rest)) + rest for kind, rest in records)
seed("perf_data", b"PERFILE2" + struct.pack("<Q", 16) + body,
     b"PERFILE2" + struct.pack("<12Q", 104, 144, 104, 144, 248, len(body), 0, 0, 0x1a04, 0, 0, 0) +
     attr.ljust(144, b"\0") + body + struct.pack("<2Q", 104, 144) * 4)
seed("chain", *(bytes([kind]).ljust(8, b"\0") + struct.pack("<31Q", 16, 16, 16, 8 << 10, 64, 1, 2, 128, 0, 0, 0, 0, 0, 0, 0,
                                                             2, 16, 4, 0x64, 128, 128, 128, *[0] * 9) for kind in range(7)))
seed("perf_map", b"1000 20 first\n0x1010 0x2000 second one\r\n")
seed("jit_dump", struct.pack("<6I2Q", 0x4a695444, 1, 40, 62, 0, 1, 0, 0) +
     struct.pack("<2I6Q8s", 0, 64, 1, 0, CODE, CODE, 8, 0, b"first") +
     struct.pack("<2I7Q", 1, 64, 2, 0, CODE, CODE, TABLE, 8, 0))
notes = b"".join(struct.pack("<3I8s", 5, len(body), kind, b"CORE") + body for kind, body in (
    (1, bytes(336)), (3, bytes(136)), (6, struct.pack("<2Q", 9, CODE)),
    (0x46494c45, struct.pack("<5Q8s", 1, 4096, CODE, TABLE, 0, b"/app"))))
seed("core", struct.pack("<16s2HI3QI6H", b"\x7fELF\2\1\1", 4, 62, 1, 0, 64, 0, 0, 64, 56, 2, 0, 0, 0) +
     struct.pack("<2I6Q", 4, 0, 176, 0, 0, len(notes), 0, 4) + struct.pack("<2I6Q", 1, 6, 0, 0, 0, 64, 64, 1) + notes)
# Every word is 1, which V8 takes for an object and for its own Map. HotSpot finds blobs by these names.
seed("machine", *(bytes([1] + [8 * (i % 4) for i in range(63)]) + struct.pack("<Q", word) * 64 for word in (1, 9)),
     *(bytes(4) + bytes([32] * 60) + name.ljust(448, b"\1") for name in (b"nmethod\0", b"Interpreter\0", b"adapters\0")))
