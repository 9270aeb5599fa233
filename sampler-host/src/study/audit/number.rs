//! Numbers as people read them.

/// A count with its thousands apart: `49,152`.
pub fn grouped(count: impl TryInto<u64>) -> String {
    let digits = count.try_into().unwrap_or(u64::MAX).to_string();
    let mut text = String::new();
    for (at, digit) in digits.char_indices() {
        if at > 0 && (digits.len() - at).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// Two digits and an exponent, or a plain `0`.
pub fn scientific(value: f64) -> String {
    match value {
        0.0 => "0".to_owned(),
        _ => format!("{value:.1e}"),
    }
}

/// A ratio, written as its distance from 1 where the digits would hide that.
pub fn ratio(value: f64) -> String {
    match value - 1.0 {
        0.0 => "1".to_owned(),
        excess if excess.abs() < 0.01 => format!("1{excess:+.1e}"),
        _ if (0.01..100.0).contains(&value) => format!("{value:.2}"),
        _ => scientific(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_the_digits_that_matter() {
        assert_eq!(
            [0, 999, 1000, 4_194_304].map(grouped),
            ["0", "999", "1,000", "4,194,304"]
        );
        assert_eq!(
            [0.0, 1.0, 1.000_006, 0.999_994, 0.5, 2.0, 31_000.0].map(ratio),
            ["0", "1", "1+6.0e-6", "1-6.0e-6", "0.50", "2.00", "3.1e4"]
        );
    }
}
