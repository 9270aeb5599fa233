//! Removes from PTX whatever depends on the machine that built it.
//!
//! rustc's symbol names end in hashes that change with the path of `core`'s source, and comments
//! repeat those names and carry compiler banners.

/// Both of rustc's manglings, its anonymous constants and LLVM's look-up tables.
const HASHED_PREFIXES: [&str; 6] = [
    "_RN",
    "_RI",
    "_ZN",
    "anon_$_",
    "alloc_",
    "switch_$_table_$_",
];

/// Drops comments and blank lines, and renames hashed symbols by order of first appearance.
pub fn normalise(ptx: &str) -> String {
    let mut seen = Vec::new();
    let mut out = String::new();
    for line in ptx.lines() {
        let code = line.split("//").next().unwrap_or_default().trim_end();
        if code.is_empty() {
            continue;
        }
        for piece in code.split_inclusive(|c| !is_symbol_char(c)) {
            let word = piece.trim_end_matches(|c| !is_symbol_char(c));
            out += &rename(word, &mut seen).unwrap_or_else(|| word.to_owned());
            out += &piece[word.len()..];
        }
        out.push('\n');
    }
    out
}

fn is_symbol_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$'
}

/// The stable name of a hashed symbol, or `None` for any other word.
fn rename(word: &str, seen: &mut Vec<String>) -> Option<String> {
    // A function's parameters are named after it.
    let (symbol, suffix) = word.split_at(word.rfind("_param_").unwrap_or(word.len()));
    if !HASHED_PREFIXES
        .iter()
        .any(|prefix| symbol.starts_with(prefix))
    {
        return None;
    }
    let index = seen.iter().position(|s| s == symbol).unwrap_or_else(|| {
        seen.push(symbol.to_owned());
        seen.len() - 1
    });
    Some(format!("symbol_${index}{suffix}"))
}

#[cfg(test)]
mod tests {
    use super::normalise;

    #[test]
    fn builds_that_differ_in_hashes_and_comments_become_equal() {
        let build = |hash: &str| {
            format!(
                "// built as {hash}\n\n.global .b8 anon_$_{hash}_$_3[4];\n\
                 .func _ZN4core3exp17h{hash}E(.param .b32 _ZN4core3exp17h{hash}E_param_0) // {hash}\n\
                 \tmov.b64 %rd1, anon_$_{hash}_$_3;\n"
            )
        };
        let expected = ".global .b8 symbol_$0[4];\n\
                        .func symbol_$1(.param .b32 symbol_$1_param_0)\n\
                        \tmov.b64 %rd1, symbol_$0;\n";
        assert_eq!(normalise(&build("0123456789abcdef")), expected);
        assert_eq!(normalise(&build("fedcba9876543210")), expected);
    }

    #[test]
    fn kernels_keep_their_names() {
        let ptx = ".visible .entry scan(.param .u64 scan_param_0)\n";
        assert_eq!(normalise(ptx), ptx);
    }
}
