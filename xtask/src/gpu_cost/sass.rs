//! Reads `nvdisasm`'s listing of the machine code.

/// The most 128-bit global loads that a kernel issues, in one straight run of code, before it
/// names a register that one of them fills.
pub fn wide_loads_in_flight(listing: &str, kernel: &str) -> usize {
    let start = format!(".text.{kernel}:");
    let lines = listing
        .lines()
        .map(str::trim)
        .skip_while(|line| *line != start);
    // The first of the four registers that each load in flight fills.
    let mut pending: Vec<u32> = Vec::new();
    let mut most = 0;
    for line in lines.take_while(|line| !line.starts_with(".section")) {
        let words = line.split(|c: char| !c.is_ascii_alphanumeric());
        let registers = words
            .clone()
            .filter_map(|word| word.strip_prefix('R')?.parse().ok());
        let registers: Vec<u32> = registers.collect();
        let has = |word| words.clone().any(|found| found == word);
        let is_filled = |register| {
            pending
                .iter()
                .any(|&first| (first..first + 4).contains(register))
        };
        if line.ends_with(':') || has("BRA") || has("EXIT") || registers.iter().any(is_filled) {
            pending.clear();
        }
        if has("LDG") && has("128") {
            pending.extend(registers.first());
            most = most.max(pending.len());
        }
    }
    most
}

#[cfg(test)]
mod tests {
    use super::wide_loads_in_flight;

    #[test]
    fn counts_only_wide_global_loads_that_nothing_has_waited_for() {
        let listing = "\
.text.serial:
  /*0000*/ LDG.E.128 R4, desc[UR6][R2.64] ;
  /*0010*/ FMNMX R0, R0, R7.reuse, !PT ;
  /*0020*/ LDG.E.128 R8, desc[UR6][R2.64+0x10] ;
  /*0030*/ LD.E.128 R12, desc[UR6][R2.64+0x20] ;
  /*0040*/ LDG.E.64 R16, desc[UR6][R2.64+0x30] ;
.L_x_1:
  /*0050*/ LDG.E.128 R20, desc[UR6][R2.64+0x40] ;
  .section .text.overlapped
.text.overlapped:
  /*0000*/ LDG.E.128.CONSTANT R4, desc[UR6][R2.64] ;
  /*0010*/ IADD3 R2, R2, 0x10, RZ ;
  /*0020*/ @P0 LDG.E.128.CONSTANT R8, desc[UR6][R2.64] ;
";
        assert_eq!(wide_loads_in_flight(listing, "serial"), 1);
        assert_eq!(wide_loads_in_flight(listing, "overlapped"), 2);
        assert_eq!(wide_loads_in_flight(listing, "absent"), 0);
    }
}
