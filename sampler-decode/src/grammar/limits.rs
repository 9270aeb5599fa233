//! What one grammar may cost.

/// The budget of one grammar, regular expression or schema.
///
/// Work is counted, not timed, so a request meets the same limit on every machine and under any
/// load. A unit is about a nanosecond of one core in an optimised build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GrammarLimits {
    /// The work of compiling, which bounds its memory too.
    ///
    /// In a [`Generator`](crate::Generator), tokenising a long prompt takes up to nine tenths of it.
    pub compile_work: u64,
    /// The work of making one mask, or of moving past one token.
    pub mask_work: u64,
    /// The memory that a grammar and all its clones may gather as they are followed.
    pub state_bytes: u64,
}

impl GrammarLimits {
    /// No budget, for grammars that you trust. A hostile one can then take minutes and gigabytes.
    ///
    /// Only this admits the forms of Lark whose work cannot be counted, such as `stop=`.
    pub const UNLIMITED: Self = Self {
        compile_work: u64::MAX,
        mask_work: u64::MAX,
        state_bytes: u64::MAX,
    };

    /// Sets [the field](#structfield.compile_work).
    #[must_use]
    pub fn compile_work(mut self, work: u64) -> Self {
        self.compile_work = work;
        self
    }

    /// Sets [the field](#structfield.mask_work).
    #[must_use]
    pub fn mask_work(mut self, work: u64) -> Self {
        self.mask_work = work;
        self
    }

    /// Sets [the field](#structfield.state_bytes).
    #[must_use]
    pub fn state_bytes(mut self, bytes: u64) -> Self {
        self.state_bytes = bytes;
        self
    }
}

impl Default for GrammarLimits {
    fn default() -> Self {
        Self {
            compile_work: 600_000_000,
            mask_work: 150_000_000,
            state_bytes: 128 << 20,
        }
    }
}
