//! Choosing an instruction set at run time.

use std::fmt;

use fearless_simd::Fallback;

/// An instruction set that this processor has. All of them give the same bits.
#[derive(Clone, Copy)]
pub struct InstructionSet(pub(super) Token);

/// Holding one of these proves that the processor has its instructions.
#[derive(Clone, Copy)]
pub(super) enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    Portable(Fallback),
}

/// Compiles `$body` for each instruction set, and runs the one for `$set`.
macro_rules! with_simd {
    ($set:expr, $simd:ident => $body:expr) => {{
        use $crate::cpu::isa::Token;
        match $set.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512($simd) => $crate::cpu::isa::vectorized!($simd, $body),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2($simd) => $crate::cpu::isa::vectorized!($simd, $body),
            #[cfg(target_arch = "aarch64")]
            Token::Neon($simd) => $crate::cpu::isa::vectorized!($simd, $body),
            Token::Portable($simd) => $crate::cpu::isa::vectorized!($simd, $body),
        }
    }};
}

/// Compiles `$body`, and all that is inlined into it, with the instructions of `$simd`.
macro_rules! vectorized {
    ($simd:expr, $body:expr) => {
        fearless_simd::Simd::vectorize(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}

pub(super) use {vectorized, with_simd};

/// Asks for a cache line, where stable Rust has a way to.
#[inline(always)]
pub(super) fn prefetch<T>(address: *const T) {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: every x86-64 has SSE, and a prefetch may name any address.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }
        _ => {
            let _ = address;
        }
    }
}

impl InstructionSet {
    /// Those that this processor has, fastest first. The last is portable code.
    pub fn available() -> impl Iterator<Item = Self> {
        let tuned: [Option<Token>; _] = cfg_select! {
            target_arch = "x86_64" => [
                fearless_simd::Level::new().as_avx512().map(Token::Avx512),
                fearless_simd::Level::new().as_avx2().map(Token::Avx2),
            ],
            target_arch = "aarch64" => [fearless_simd::Level::new().as_neon().map(Token::Neon)],
            _ => [],
        };
        tuned
            .into_iter()
            .flatten()
            .map(Self)
            .chain([Self::portable()])
    }

    fn portable() -> Self {
        Self(Token::Portable(Fallback::new()))
    }

    /// `"avx512"`, `"avx2"`, `"neon"` or `"portable"`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
            Token::Portable(_) => "portable",
        }
    }
}

/// The fastest one.
impl Default for InstructionSet {
    fn default() -> Self {
        Self::available().next().unwrap_or_else(Self::portable)
    }
}

impl fmt::Debug for InstructionSet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
