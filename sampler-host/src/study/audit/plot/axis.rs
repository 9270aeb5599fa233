//! A logarithmic axis.

use std::ops::RangeInclusive;

/// Maps powers of ten to points on the page.
pub struct Axis {
    powers: RangeInclusive<i32>,
    /// Where the least and the greatest power lie.
    ends: (f64, f64),
}

impl Axis {
    /// The fewest whole powers that hold all of `least` and every finite value within `most`.
    pub fn fitting(
        values: impl Iterator<Item = f64>,
        least: RangeInclusive<i32>,
        most: RangeInclusive<i32>,
        ends: (f64, f64),
    ) -> Self {
        let (mut first, mut last) = least.into_inner();
        for value in values.filter(|value| value.is_finite()) {
            first = first.min(value.floor() as i32);
            last = last.max(value.ceil() as i32);
        }
        Self {
            powers: first.max(*most.start())..=last.min(*most.end()),
            ends,
        }
    }

    pub fn holds(&self, power: f64) -> bool {
        (f64::from(*self.powers.start())..=f64::from(*self.powers.end())).contains(&power)
    }

    /// A power beyond the axis lies at its end.
    pub fn place(&self, power: f64) -> f64 {
        let [first, last] = [*self.powers.start(), *self.powers.end()].map(f64::from);
        let share = (power.clamp(first, last) - first) / (last - first);
        self.ends.0 + share * (self.ends.1 - self.ends.0)
    }

    /// Evenly spaced powers that include 0, at least `gap` points apart, with their places.
    pub fn ticks(&self, gap: f64) -> impl Iterator<Item = (i32, f64)> {
        let per_power = (self.place(0.0) - self.place(-1.0)).abs();
        let step = (gap / per_power).ceil() as i32;
        let powers = self.powers.clone().filter(move |power| power % step == 0);
        powers.map(|power| (power, self.place(power.into())))
    }
}
