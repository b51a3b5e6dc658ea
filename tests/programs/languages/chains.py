"""Stacks that are known by construction: chains.py MODE SECONDS, beside leaves.so.

A comment "at: NAME" marks the line that the tests expect for that function.
"""
import ctypes
import os
import sys
import threading
import time

native = ctypes.CDLL("./leaves.so")
deadline = time.monotonic() + float(sys.argv[2])


def running():
    return time.monotonic() < deadline


class Cart:
    def total(self):
        return price()  # at: total


def price():
    rounds = 300000
    return native.leaf(rounds)  # at: price


def checkout():
    while running():
        Cart().total()  # at: checkout


def interpreted():
    def count():
        total = 0
        for number in range(100000): total += number * number  # at: count

    while running():
        count()  # at: interpreted


def first():
    native.leaf_a(2000)


def second():
    native.leaf_b(2000)


def turns():
    while running():
        first()
        second()


def callback():
    function = ctypes.CFUNCTYPE(ctypes.c_int)(price)
    while running():
        native.call_back(function)


def key(number):
    return -number


def short_calls():
    numbers = list(range(1000))
    while running():
        sorted(numbers, key=key)
        sum(key(number) for number in numbers)


def finalizers():
    class Held:
        def __del__(self):
            price()

    def holder(_):
        held = Held()

    while running():
        list(map(holder, [1]))


def inner_generator():
    while running():
        yield price()


def outer_generator():
    yield from inner_generator()


def generators():
    for _ in outer_generator():
        pass


def tasks():
    import asyncio

    async def step():
        price()
        await asyncio.sleep(0)

    async def task():
        while running():
            await step()

    async def both():
        await asyncio.gather(task(), task())

    asyncio.run(both())


def greenlets():
    import gevent

    def green():
        while running():
            price()
            gevent.sleep(0)

    gevent.joinall([gevent.spawn(green) for _ in range(3)])


def threads():
    def run_first():
        while running():
            first()

    def run_second():
        while running():
            second()

    for target in run_first, run_second:
        threading.Thread(target=target).start()


def forks():
    if os.fork():
        os.wait()
    else:
        checkout()


def descend(depth):
    return descend(depth - 1) if depth else checkout()


def deep():
    sys.setrecursionlimit(10000)
    descend(int(sys.argv[3]))


def reuse():
    """Each function is freed before the next takes its address. Its name says which leaf it calls."""
    number = 0
    while running():
        number += 1
        letter = "ab"[number % 2]
        name, scope = f"made_{number:07}_{letter}", {"native": native}
        exec(f"def {name}():\n    native.leaf_{letter}(100000)", scope)
        scope.pop(name)()


def prüfen_价格():
    checkout()


def far():
    """The call is on line 30002, far into the line table."""
    scope = {"checkout": checkout}
    exec("def long():\n" + "    x = 1\n" * 30000 + "    checkout()", scope)
    scope["long"]()


def nap():
    time.sleep(float(sys.argv[2]))  # at: nap


def naps():
    threading.Thread(target=nap).start()
    nap()


def work_and_rest():
    def rest():
        time.sleep(0.05)

    while running():
        price()
        rest()


print("ready", flush=True)
globals()[sys.argv[1]]()  # at: <module>
