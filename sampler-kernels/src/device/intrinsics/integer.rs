//! Integer operations for which the compiler would choose more instructions.

use core::arch::asm;

/// The low and the high word. Shifts and casts would take two or three instructions.
#[inline(always)]
pub fn split(value: u64) -> (u32, u32) {
    let (low, high);
    // SAFETY: this only computes.
    unsafe {
        asm!("mov.b64 {{{}, {}}}, {};",
            out(reg32) low, out(reg32) high, in(reg64) value, options(pure, nomem, nostack))
    };
    (low, high)
}

#[inline(always)]
pub fn join((low, high): (u32, u32)) -> u64 {
    let value;
    // SAFETY: this only computes.
    unsafe {
        asm!("mov.b64 {}, {{{}, {}}};",
            out(reg64) value, in(reg32) low, in(reg32) high, options(pure, nomem, nostack))
    };
    value
}

/// `count - 1` if `a < b`. The borrow of a subtraction is ready sooner than a predicate.
#[inline(always)]
pub fn decrement_if_below(mut count: u32, a: u64, b: u64) -> u32 {
    let (a, b) = (split(a), split(b));
    // SAFETY: this only computes.
    unsafe {
        asm!("{{ .reg .b32 d; sub.cc.u32 d, {1}, {3}; subc.cc.u32 d, {2}, {4}; subc.u32 {0}, {0}, 0; }}",
            inout(reg32) count, in(reg32) a.0, in(reg32) a.1, in(reg32) b.0, in(reg32) b.1,
            options(pure, nomem, nostack));
    }
    count
}

/// The index of the highest bit that is 1, of which there must be one.
#[inline(always)]
pub fn highest_bit(bits: u32) -> u32 {
    let index;
    // SAFETY: this only computes.
    unsafe {
        asm!("bfind.u32 {}, {};", out(reg32) index, in(reg32) bits, options(pure, nomem, nostack))
    };
    index
}

/// The same value, hidden from LLVM, which then cannot relate what is derived from it to other values.
#[inline(always)]
pub fn opaque(value: u32) -> u32 {
    let hidden;
    // SAFETY: this only computes.
    unsafe {
        asm!("mov.u32 {}, {};", out(reg32) hidden, in(reg32) value, options(pure, nomem, nostack))
    };
    hidden
}

/// Four of the eight bytes of `low` and `high`. Each hexadecimal digit of `choices` names one.
#[inline(always)]
pub fn pick_bytes(low: u32, high: u32, choices: u32) -> u32 {
    let picked;
    // SAFETY: this only computes.
    unsafe {
        asm!("prmt.b32 {}, {}, {}, {};",
            out(reg32) picked, in(reg32) low, in(reg32) high, in(reg32) choices, options(pure, nomem, nostack))
    };
    picked
}

/// The low half of a word, in a register of its own. Stored straight from a register that also
/// holds floats, it would be converted by `ptxas`.
#[inline(always)]
pub fn low_half(word: u32) -> u16 {
    let half;
    // SAFETY: this only computes.
    unsafe {
        asm!("{{ .reg .b16 high; mov.b32 {{{}, high}}, {}; }}", out(reg16) half, in(reg32) word, options(pure, nomem, nostack))
    };
    half
}
