//! IEEE binary16, written apart from the `half` crate because the kernels under test use that.

use super::lanes::Value;

#[derive(Clone, Copy)]
pub struct Half(pub u16);

const SIGN: u16 = 0x8000;
const INFINITY: u16 = 0x7c00;
const CANONICAL_NAN: u16 = 0x7fff;
const FRACTION_BITS: u32 = 10;
const MIN_EXPONENT: i32 = -14;

impl Half {
    pub fn widen(self) -> f32 {
        let magnitude = self.0 & !SIGN;
        let value = match magnitude {
            0..0x400 => f32::from(magnitude) / (1 << 24) as f32,
            0x400..INFINITY => f32::from_bits((u32::from(magnitude) << 13) + ((127 - 15) << 23)),
            INFINITY => f32::INFINITY,
            _ => f32::NAN,
        };
        if self.0 & SIGN == 0 { value } else { -value }
    }

    /// Rounds to nearest, ties to even.
    pub fn nearest(value: f64) -> Self {
        if value.is_nan() {
            return Self(CANONICAL_NAN);
        }
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(MIN_EXPONENT, 16);
        let unit = f64::from_bits(((1023 + exponent - FRACTION_BITS as i32) as u64) << 52);
        let units = (value.abs() / unit).round_ties_even() as u32;
        // The units include the leading one, which carries into the exponent's field.
        let bits = (((exponent - MIN_EXPONENT) as u32) << FRACTION_BITS).saturating_add(units);
        let sign = if value.is_sign_negative() { SIGN } else { 0 };
        Self(bits.min(INFINITY.into()) as u16 | sign)
    }
}

impl Value for Half {
    fn unpack(register: u64) -> Self {
        Self(register as u16)
    }
    fn pack(self) -> u64 {
        self.0.into()
    }
}
