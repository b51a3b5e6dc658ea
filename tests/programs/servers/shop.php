<?php
// For php-fpm. Without opcache, each request's functions take the addresses of the last one's.

class Cart
{
    public function total(): int
    {
        $prices = array_map("crc32", array_map("strval", range(1, 300)));
        usort($prices, fn($left, $right) => $left <=> $right);
        return array_sum($prices);
    }
}

function checkout(): string
{
    return json_encode(["total" => (new Cart())->total()]);
}

echo checkout();
// Only a function whose name ends in "a" calls md5, and only one that ends in "b" calls sha1.
$letter = random_int(0, 1) ? "a" : "b";
$name = sprintf("made_%07d_%s", random_int(0, 9999999), $letter);
eval("function $name() { " . ($letter === "a" ? "md5(str_repeat('x', 20000));" : "sha1(str_repeat('x', 20000));") . " }");
$name();
