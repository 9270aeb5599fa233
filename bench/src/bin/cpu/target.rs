//! What a figure should be, and how a table shows that.

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

impl Target {
    pub fn admits(self, value: f64) -> bool {
        match self {
            Self::AtMost(most) => value <= most,
            Self::AtLeast(least) => value >= least,
        }
    }

    /// The figure, in bold if it misses, and then the target in parentheses.
    pub fn cell(self, value: f64) -> String {
        let (Self::AtMost(bound) | Self::AtLeast(bound)) = self;
        let emphasis = if self.admits(value) { "" } else { "**" };
        let bound = (bound * 100.0).round() / 100.0;
        format!("{emphasis}{}{emphasis} ({bound})", figure(value))
    }
}

/// A figure with three digits, or as many as it has before the point.
pub fn figure(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}
