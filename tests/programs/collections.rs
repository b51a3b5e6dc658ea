// Maps, sorting, formatting, a large frame and a caught panic, for the oracles.
use std::collections::BTreeMap;

#[inline(never)]
fn large_frame(n: usize) -> u8 {
    let mut pages = std::mem::MaybeUninit::<[u8; 40000]>::uninit();
    black_box(&mut pages);
    n as u8
}

#[inline(never)]
fn round(n: usize) -> usize {
    let mut names = BTreeMap::new();
    for i in 0..20 {
        names.insert(format!("{:x}-{:.2}", i * 7919 + n, i as f64 / 3.0), i);
    }
    let mut lengths: Vec<usize> = names.keys().map(|name| name.len() * n % 17).collect();
    lengths.sort();
    let caught = std::panic::catch_unwind(|| {
        if n % 4 == 0 {
            std::panic::resume_unwind(Box::new(names.len()));
        }
    });
    lengths[0] + large_frame(n) as usize + caught.is_err() as usize
}

fn main() {
    let numbers: Vec<usize> = std::env::args().skip(1).map(|a| a.parse().unwrap()).collect();
    let seed = numbers.first().copied().unwrap_or(0);
    for n in seed..seed + numbers.get(1).copied().unwrap_or(4) {
        black_box(round(n));
    }
}

// The standard library has it from Rust 1.66 on.
fn black_box<T>(value: T) -> T {
    let copy = unsafe { std::ptr::read_volatile(&value) };
    std::mem::forget(value);
    copy
}
