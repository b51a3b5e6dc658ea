// The sites of allocations.c, in Rust.
const MIB: usize = 1 << 20;

// Keeps the compiler from removing the allocation.
fn black_box(block: Vec<u8>) -> Vec<u8> {
    unsafe { std::ptr::read_volatile(&block.as_ptr()) };
    block
}

#[inline(always)]
fn churn(bytes: usize, size: usize) {
    for _ in 0..bytes / size {
        black_box(Vec::<u8>::with_capacity(size));
    }
}

#[inline(never)]
fn small_site() {
    churn(2 * MIB, 16)
}

#[inline(never)]
fn medium_site() {
    churn(4 * MIB, 4096)
}

#[inline(never)]
fn large_site() {
    churn(14 * MIB, 2 * MIB)
}

#[inline(never)]
fn leaking_site() {
    for _ in 0..1000 {
        std::mem::forget(black_box(Vec::<u8>::with_capacity(4000)));
    }
}

fn main() {
    for _ in 0..100 {
        small_site();
        medium_site();
        large_site();
        leaking_site();
    }
}
