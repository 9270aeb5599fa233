//! Finds the stores that `ptxas` gets wrong.
//!
//! PTX lets a store be narrower than its register, and the manual says that it takes the low bits.
//! But if a floating-point instruction wrote that register, `ptxas` 12.9 converts the *value* to an
//! integer. LLVM emits this for `x.to_bits() as u32` when the result goes straight to memory. The
//! simulator follows the manual, so no test would notice.

use std::collections::HashMap;

/// The lines, from 1, that store part of a register which holds a float.
pub fn of_partial_floats(ptx: &str) -> Vec<usize> {
    let statements: Vec<Statement> = ptx.lines().zip(1..).flat_map(statements).collect();
    let mut found = Vec::new();
    // Each kernel has registers of its own.
    for kernel in statements.split(|statement| statement.starts_kernel) {
        let mut float_bits = HashMap::new();
        for statement in kernel.iter().filter(|s| !s.is_store) {
            if let Some(('f', bits)) = statement.first_type {
                float_bits.extend(registers(first_operand(statement.operands)).map(|r| (r, bits)));
            }
        }
        for store in kernel.iter().filter(|s| s.is_store) {
            let values = store.operands.split_once(']').unwrap_or_default().1;
            let widest = registers(values).filter_map(|r| float_bits.get(r)).max();
            if matches!((store.first_type, widest), (Some((_, stored)), Some(&held)) if stored < held)
            {
                found.push(store.line);
            }
        }
    }
    found
}

struct Statement<'a> {
    line: usize,
    starts_kernel: bool,
    is_store: bool,
    /// Such as `('f', 64)`. A conversion names the type of its result first.
    first_type: Option<(char, u32)>,
    operands: &'a str,
}

fn statements((text, line): (&str, usize)) -> impl Iterator<Item = Statement<'_>> {
    text.split(';').map(move |text| {
        let mut text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '{');
        if text.starts_with('@') {
            text = first_word(text).1;
        }
        let (opcode, operands) = first_word(text);
        Statement {
            line,
            starts_kernel: text.contains(".entry "),
            is_store: opcode.starts_with("st."),
            first_type: opcode.split('.').skip(1).find_map(|modifier| {
                let kind = modifier.chars().next().filter(|&c| "bfsu".contains(c))?;
                Some((kind, modifier[1..].parse().ok()?))
            }),
            operands,
        }
    })
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

/// A register, or a vector of them in braces.
fn first_operand(operands: &str) -> &str {
    let end = if operands.starts_with('{') { '}' } else { ',' };
    operands.split(end).next().unwrap_or_default()
}

fn registers(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "{},".contains(c));
    words.filter(|word| word.starts_with('%'))
}

#[cfg(test)]
mod tests {
    use super::of_partial_floats;

    /// Each case was assembled, and is refused exactly if the machine code has an extra `F2I`.
    #[test]
    fn refuses_what_ptxas_converts_and_nothing_else() {
        const DOUBLE: &str = "mul.rn.f64 \t%rd3, %rd2, %rd2;";
        for (before, store, is_converted) in [
            (DOUBLE, "st.global.b32 [%rd1+4], %rd3;", true),
            (DOUBLE, "@%p1 st.u8 [%rd1], %rd3;", true),
            (DOUBLE, "st.v2.b32 [%rd1], {%rd3, %rd3};", true),
            ("cvt.rn.f64.u32 %rd3, %r2;", "st.b32 [%rd1], %rd3;", true),
            ("ld.global.f64 %rd3, [%rd1];", "st.b32 [%rd1], %rd3;", true),
            ("mul.rn.f32 %r3, %r2, %r2;", "st.b16 [%rd1], %r3;", true),
            (DOUBLE, "st.b64 [%rd1], %rd3;", false),
            (DOUBLE, "st.b32 [%rd1], %rd2;", false),
            (DOUBLE, "mov.b64 %rd4, %rd3; st.b32 [%rd1], %rd4;", false),
            (DOUBLE, "cvt.u32.u64 %r3, %rd3; st.b32 [%rd1], %r3;", false),
            ("cvt.rzi.u64.f64 %rd3, %rd2;", "st.b32 [%rd1], %rd3;", false),
        ] {
            let found = of_partial_floats(&format!(".visible .entry k(\n\t{before}\n\t{store}\n"));
            assert_eq!(found, Vec::from_iter(is_converted.then_some(3)), "{store}");
        }
        let apart = format!("{DOUBLE}\n.visible .entry other(\nst.b32 [%rd1], %rd3;");
        assert!(of_partial_floats(&apart).is_empty());
    }
}
