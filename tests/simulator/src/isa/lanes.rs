//! A warp's registers, and the macros that turn a scalar expression into a warp-wide operation.

use super::{Slot, Source};

pub const LANES: usize = 32;

/// One register in every lane. Values of all types are held in 64 bits, predicates as 0 or 1.
pub type Row = [u64; LANES];

/// The lanes of a mask, lowest first.
pub fn each_lane(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = mask.trailing_zeros() as usize;
        mask &= mask.wrapping_sub(1);
        (lane < LANES).then_some(lane)
    })
}

/// A row from each lane's value. Unlike `array::from_fn` and `map`, this loop vectorises.
#[inline(always)]
pub fn row_of(mut value: impl FnMut(usize) -> u64) -> Row {
    let mut row = [0; LANES];
    for (lane, place) in row.iter_mut().enumerate() {
        *place = value(lane);
    }
    row
}

pub struct Registers<'a>(pub &'a mut [Row]);

impl Registers<'_> {
    #[inline(always)]
    pub fn read(&self, source: Source) -> Row {
        *self.borrow(source, &mut None)
    }

    /// Like `read`, but a register is not copied. Other sources are spelt out in `spare`.
    #[inline(always)]
    pub fn borrow<'a>(&'a self, source: Source, spare: &'a mut Option<Row>) -> &'a Row {
        match source {
            Source::Register(slot) => &self.0[slot as usize],
            Source::Negated(slot) => spare.insert(self.negated(slot)),
            Source::Immediate(value) => spare.insert([value; LANES]),
        }
    }

    #[cold]
    fn negated(&self, slot: Slot) -> Row {
        self.0[slot as usize].map(|predicate| predicate ^ 1)
    }

    /// The lanes in which a predicate holds.
    #[inline]
    pub fn mask(&self, source: Source) -> u32 {
        let mut spare = None;
        let row = self.borrow(source, &mut spare);
        (0..LANES).fold(0, |mask, lane| mask | (row[lane] & 1) << lane) as u32
    }

    #[inline]
    pub fn write(&mut self, slot: Slot, values: &Row, active: u32) {
        let row = &mut self.0[slot as usize];
        if active == u32::MAX {
            *row = *values;
            return;
        }
        for (lane, (old, new)) in row.iter_mut().zip(values).enumerate() {
            let chosen = (u64::from(active) >> lane & 1).wrapping_neg();
            *old = *old & !chosen | new & chosen;
        }
    }
}

/// An operation without side effects. It runs on inactive lanes too, so it must never panic.
#[derive(Clone, Copy)]
pub struct Compute {
    pub arity: usize,
    pub run: fn(&Registers, &[Source]) -> Row,
}

/// A type as which an instruction reads or writes a register.
pub trait Value {
    fn unpack(register: u64) -> Self;
    fn pack(self) -> u64;
}

macro_rules! integer_values {
    ($($ty:ty)*) => {$(
        impl Value for $ty {
            fn unpack(register: u64) -> Self {
                register as Self
            }
            fn pack(self) -> u64 {
                self as u64
            }
        }
    )*};
}
integer_values!(u8 u16 u32 u64 i8 i16 i32 i64);

impl Value for bool {
    fn unpack(register: u64) -> Self {
        register & 1 != 0
    }
    fn pack(self) -> u64 {
        self.into()
    }
}

impl Value for f32 {
    fn unpack(register: u64) -> Self {
        Self::from_bits(register as u32)
    }
    /// Single-precision arithmetic keeps no NaN payloads: it returns this one NaN.
    fn pack(self) -> u64 {
        u64::from(if self.is_nan() {
            0x7fff_ffff
        } else {
            self.to_bits()
        })
    }
}

impl Value for f64 {
    fn unpack(register: u64) -> Self {
        Self::from_bits(register)
    }
    fn pack(self) -> u64 {
        self.to_bits()
    }
}

/// `lanewise!(|a: u32, b: u32| a ^ b)` is that expression in every lane.
macro_rules! lanewise {
    (|$($operand:ident: $ty:ty),+| $result:expr) => {
        Some($crate::isa::Compute {
            arity: [$(stringify!($operand)),+].len(),
            run: |registers, sources| {
                use $crate::isa::lanes::Value;
                let &[$($operand),+] = sources else {
                    unreachable!("the decoder checks the arity");
                };
                $(
                    let mut spare = None;
                    let $operand = registers.borrow($operand, &mut spare);
                )+
                $crate::isa::row_of(|lane| {
                    $(let $operand = <$ty>::unpack($operand[lane]);)+
                    Value::pack($result)
                })
            },
        })
    };
}

/// Evaluates `$body` with `$alias` standing for the Rust type of the PTX type `$ty`.
macro_rules! typed {
    ($ty:expr, $alias:ident in [$($name:pat => $rust:ty),+], $body:expr) => {
        match $ty {
            $($name => {
                type $alias = $rust;
                $body
            })+
            _ => None,
        }
    };
}
