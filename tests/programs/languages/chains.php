<?php
// Stacks that are known by construction: chains.php MODE SECONDS, beside leaves.so.
// A comment "at: NAME" marks the line that the tests expect for that function.

$native = FFI::cdef("int leaf(int); int leaf_a(int); int leaf_b(int); int call_back(int (*)(void));", "./leaves.so");
define("DEADLINE", microtime(true) + (float) $argv[2]);

function running(): bool
{
    return microtime(true) < DEADLINE;
}

class Cart
{
    public function total(): int
    {
        return price(); // at: total
    }
}

function price(): int
{
    $rounds = 300000;
    return $GLOBALS["native"]->leaf($rounds); // at: price
}

function checkout(): void
{
    while (running()) {
        (new Cart())->total(); // at: checkout
    }
}

function count_up(): void
{
    $total = 0;
    for ($number = 0; $number < 1000000; $number++) $total += $number; // at: count_up
}

function interpreted(): void
{
    while (running()) {
        count_up(); // at: interpreted
    }
}

function first(): void
{
    $GLOBALS["native"]->leaf_a(2000);
}

function second(): void
{
    $GLOBALS["native"]->leaf_b(2000);
}

function turns(): void
{
    while (running()) {
        first();
        second();
    }
}

function callback(): void
{
    while (running()) {
        $GLOBALS["native"]->call_back("price");
    }
}

function compare(int $left, int $right): int
{
    return $right <=> $left;
}

function short_calls(): void
{
    while (running()) {
        $numbers = range(1, 1000);
        usort($numbers, "compare");
    }
}

function inner_generator(): Generator
{
    while (running()) {
        yield price();
    }
}

function generators(): void
{
    foreach (inner_generator() as $_) {
    }
}

function fibers(): void
{
    (new Fiber("checkout"))->start();
}

function forks(): void
{
    pcntl_fork() ? pcntl_wait($status) : checkout();
}

function descend(int $depth): void
{
    $depth ? descend($depth - 1) : checkout();
}

function deep(): void
{
    descend((int) $GLOBALS["argv"][3]);
}

function prüfen_价格(): void
{
    checkout();
}

function nap(): void
{
    usleep((int) ($GLOBALS["argv"][2] * 1e6)); // at: nap
}

function naps(): void
{
    nap();
}

echo "ready\n";
$argv[1](); // at: {main}
