//! Keeps the simulator's proof abreast of the shipped kernels.

use std::collections::BTreeSet;

/// The families of instructions whose results the proof must compare with CUDA's manuals.
const FAMILIES: [&str; 7] = ["shfl", "vote", "match", "redux", "atom", "red", "cvt"];

/// These say where and when an atomic acts, and do not change what it computes.
const PLACEMENT: [&str; 6] = ["global", "shared", "relaxed", "cta", "gpu", "sys"];

/// The shuffles, votes, reductions, atomics and conversions of `shipped` that `proof` lacks.
pub fn unproven(shipped: &str, proof: &str) -> Vec<String> {
    let proven = operations(proof);
    operations(shipped).difference(&proven).cloned().collect()
}

fn operations(ptx: &str) -> BTreeSet<String> {
    let operation = |word: &str| {
        let (family, modifiers) = word.split_once('.')?;
        let kept = modifiers
            .split('.')
            .filter(|modifier| !PLACEMENT.contains(modifier));
        // A reduction is an atomic that returns nothing.
        let name = if family == "red" { "atom" } else { family };
        (FAMILIES.contains(&family))
            .then(|| kept.fold(name.to_owned(), |all, next| all + "." + next))
    };
    let words = ptx.split(|c: char| c.is_whitespace() || "{;".contains(c));
    words.filter_map(operation).collect()
}

#[cfg(test)]
mod tests {
    use super::unproven;

    #[test]
    fn names_only_what_the_proof_lacks() {
        let proof = "atom.global.add.u32 %r1, [%rd1], 1;\n{cvt.f32.f16 %f1, %rs1;}";
        let shipped = "red.relaxed.sys.shared.add.u32 [%r1], 1;\n@%p1 cvt.f32.f16 %f1, %rs1;\n\
                       cvta.shared.u64 %rd1, %rd2;\natom.inc.u32 %r1, [%rd1], 9;";
        assert_eq!(unproven(shipped, proof), ["atom.inc.u32"]);
    }
}
