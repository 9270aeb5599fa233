//! Small arrays that stay in registers. A loop or a variable index would put them in local memory.

/// An array whose elements are spelt out, so that it never needs an address. It has 16 unless
/// another length is given.
macro_rules! each {
    (|$index:ident| $element:expr) => {
        each!(@ $index $element; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    (|$index:ident in 8| $element:expr) => {
        each!(@ $index $element; 0 1 2 3 4 5 6 7)
    };
    (|$index:ident in 4| $element:expr) => {
        each!(@ $index $element; 0 1 2 3)
    };
    (@ $index:ident $element:expr; $($value:literal)*) => {
        [$({
            #[allow(non_upper_case_globals, reason = "it reads as a loop's index")]
            const $index: usize = $value;
            $element
        }),*]
    };
}
pub(super) use each;

/// Joins 16 values in pairs, then the pairs in pairs, and so on, so that few steps wait on others.
#[inline(always)]
pub fn tree<T: Copy>(values: [T; 16], join: impl Fn(T, T) -> T) -> T {
    let eight = each!(|i in 8| join(values[2 * i], values[2 * i + 1]));
    let [a, b, c, d] = each!(|i in 4| join(eight[2 * i], eight[2 * i + 1]));
    join(join(a, b), join(c, d))
}
