//! The passes that add up mass.

use fearless_simd::prelude::*;
use sampler_kernels::mass::{Mass, Weigher, mass};
use sampler_kernels::plan::{Crossing, Measure, RoughMass, Sweep};
use sampler_kernels::rank::{Key, Span};

use super::source::{GROUP, Group, Spare, at_least, kept_by, set_bits};
use super::view::{View, for_each_reaching};

/// One bin of a radix pass.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bin {
    pub mass: Mass,
    pub count: u32,
}

/// The bin in which the running sum reaches `goal`.
#[inline(always)]
pub(super) fn crossing(bins: &[Bin], measure: Measure, goal: Mass) -> Option<Crossing> {
    let mut ahead = 0;
    for (bin, &Bin { mass, count }) in (0..).zip(bins) {
        let own = match measure {
            Measure::Count => count.into(),
            Measure::Mass(_) => mass,
        };
        if ahead + own >= goal {
            return Some(Crossing { bin, count, ahead });
        }
        ahead += own;
    }
    None
}

/// Compiles `$body` twice, so that ordinary temperatures skip the scaling that extreme ones need.
macro_rules! specialised {
    ($weigher:ident, $body:expr) => {
        match $weigher.unscaled() {
            Some($weigher) => $body,
            None => $body,
        }
    };
}

/// [`Weigher::unrounded_share`] of every member.
#[inline(always)]
fn shares(weigher: Weigher, logits: &Group, group_max: f32) -> Group {
    let mut shares = [0.0; GROUP];
    for (share, &logit) in shares.iter_mut().zip(logits) {
        *share = weigher.unrounded_share(logit, group_max);
    }
    shares
}

/// [`Weigher::rough_weight`] of each of 64 logits, added to `sums[0]` where `is_ahead` has its bit
/// and to `sums[1]` elsewhere.
#[inline(always)]
pub(super) fn add_rough<S: Simd>(
    simd: S,
    sums: &mut [S::f32s; 2],
    weigher: Weigher,
    logits: &Group,
    max: f32,
    is_ahead: u64,
) {
    let mut bits = [0.0; GROUP];
    for (bits, &logit) in bits.iter_mut().zip(logits) {
        *bits = weigher.rough_weight_bits(logit, max);
    }
    let (zero, mut ahead, mut behind) = (
        S::f32s::splat(simd, 0.0),
        S::f32s::splat(simd, -0.0),
        S::f32s::splat(simd, -0.0),
    );
    for (index, lanes) in bits.chunks_exact(S::f32s::LEN).enumerate() {
        let weights: S::f32s = S::f32s::from_slice(simd, lanes)
            .to_int::<S::i32s>()
            .bitcast();
        let mask = S::mask32s::from_bitmask(simd, is_ahead >> (index * S::f32s::LEN));
        ahead += mask.select(weights, zero);
        behind += mask.select(zero, weights);
    }
    *sums = [sums[0] + ahead, sums[1] + behind];
}

impl<S: Simd> View<'_, S> {
    /// The mass that `cut` keeps. `note` is given each group that has any, and its sum of shares.
    #[inline(always)]
    pub fn mass(&self, cut: Key, weigher: Weigher, note: impl FnMut(usize, u32)) -> Mass {
        specialised!(weigher, self.sum_mass(cut, weigher, note))
    }

    #[inline(always)]
    fn sum_mass(&self, cut: Key, weigher: Weigher, mut note: impl FnMut(usize, u32)) -> Mass {
        let (simd, mut total, mut spare) = (self.simd, 0, Spare::new());
        let mut sums = [S::i32s::splat(simd, 0); 64];
        for (chunk, maxima) in self.maxima.as_chunks::<64>().0.iter().enumerate() {
            let reaching = self.reaching(chunk, cut);
            if reaching == 0 {
                continue;
            }
            let mut weights = [0.0; 64];
            for (weight, &max) in weights.iter_mut().zip(maxima) {
                *weight = weigher.unrounded_group_weight(max, self.max);
            }
            let weighty = reaching & at_least(simd, &weights, 1.0);
            // The products wait for a later loop, so that one group's arithmetic overlaps the next's.
            for offset in set_bits(weighty) {
                let group = 64 * chunk + offset;
                let logits = self.group(group, &mut spare);
                let shares = shares(weigher, logits, maxima[offset]);
                let mut sum = S::i32s::splat(simd, 0);
                if cut == Key::FINITE {
                    // A banned token's share is 0, so nothing has to be left out.
                    for lanes in shares.chunks_exact(S::f32s::LEN) {
                        sum += S::f32s::from_slice(simd, lanes).to_int::<S::i32s>();
                    }
                } else {
                    let kept = kept_by(simd, logits, group, cut);
                    for (index, lanes) in shares.chunks_exact(S::f32s::LEN).enumerate() {
                        let mask = S::mask32s::from_bitmask(simd, kept >> (index * S::f32s::LEN));
                        sum = mask.select(
                            sum + S::f32s::from_slice(simd, lanes).to_int::<S::i32s>(),
                            sum,
                        );
                    }
                }
                sums[offset] = sum;
            }
            for offset in set_bits(weighty) {
                let shares = sums[offset].reduce_sum().cast_unsigned();
                note(64 * chunk + offset, shares);
                total += mass(shares, weights[offset] as u64);
            }
        }
        total
    }

    #[inline(always)]
    pub fn rough_mass(&self, cut: Key, weigher: Weigher, sweep: Sweep) -> RoughMass {
        specialised!(weigher, self.sum_roughly(cut, weigher, sweep))
    }

    #[inline(always)]
    fn sum_roughly(&self, cut: Key, weigher: Weigher, sweep: Sweep) -> RoughMass {
        let (simd, mut spare) = (self.simd, Spare::new());
        let zeros = [S::f32s::splat(simd, 0.0); 2];
        let (mut read, mut of_maxima) = (zeros, zeros);
        for (chunk, maxima) in self.maxima.as_chunks::<64>().0.iter().enumerate() {
            let reaching = at_least(simd, maxima, cut.logit());
            // Summing by chunk keeps the rounding small in the longest rows.
            let mut sums = zeros;
            if sweep == Sweep::Reaching {
                add_rough(simd, &mut of_maxima, weigher, maxima, self.max, reaching);
                for offset in set_bits(reaching) {
                    let logits = self.group(64 * chunk + offset, &mut spare);
                    let kept = kept_by(simd, logits, 64 * chunk + offset, cut);
                    add_rough(simd, &mut sums, weigher, logits, self.max, kept);
                }
            } else {
                for offset in set_bits(!reaching & at_least(simd, maxima, f32::MIN)) {
                    let logits = self.group(64 * chunk + offset, &mut spare);
                    add_rough(simd, &mut sums, weigher, logits, self.max, 0);
                }
            }
            read = [read[0] + sums[0], read[1] + sums[1]];
        }
        RoughMass {
            ahead: read[0].reduce_sum(),
            behind: read[1].reduce_sum(),
            unread: of_maxima[1].reduce_sum(),
        }
    }

    /// The masses of up to 16 listed tokens.
    #[inline(always)]
    pub fn masses(&self, keys: &[Key], weigher: Weigher) -> impl Iterator<Item = Mass> + use<S> {
        let (mut logits, mut maxima) = ([self.max; 16], [self.max; 16]);
        for (lane, key) in keys.iter().enumerate() {
            (logits[lane], maxima[lane]) = (key.logit(), self.maxima[key.id() as usize / GROUP]);
        }
        let (mut shares, mut weights) = ([0.0; 16], [0.0; 16]);
        for lane in 0..16 {
            shares[lane] = weigher.unrounded_share(logits[lane], maxima[lane]);
            weights[lane] = weigher.unrounded_group_weight(maxima[lane], self.max);
        }
        (0..keys.len()).map(move |lane| mass(shares[lane] as u32, weights[lane] as u64))
    }

    #[inline(always)]
    pub fn cross(
        &self,
        span: Span,
        measure: Measure,
        goal: Mass,
        bins: &mut [Bin],
    ) -> Option<Crossing> {
        bins.fill(Bin::default());
        // Each arm is compiled for its own measure.
        match measure {
            Measure::Count => self.fill_bins(span, None, bins),
            Measure::Mass(weigher) => self.fill_bins(span, Some(weigher), bins),
        }
        crossing(bins, measure, goal)
    }

    /// Counts each of the span's tokens in its bin, and adds its mass if there is a weigher.
    #[inline(always)]
    fn fill_bins(&self, span: Span, weigher: Option<Weigher>, bins: &mut [Bin]) {
        let (mut whole_shares, mut weight) = ([0; GROUP], 0);
        for_each_reaching!(self, span.low, |group, logits| {
            let members = self.within(logits, group, span);
            if members == 0 {
                continue;
            }
            let max = self.maxima[group];
            if let Some(weigher) = weigher {
                weight = weigher.group_weight(max, self.max);
                let shares = shares(weigher, logits, max);
                let wholes = whole_shares.chunks_exact_mut(S::f32s::LEN);
                for (wholes, lanes) in wholes.zip(shares.chunks_exact(S::f32s::LEN)) {
                    let lanes = S::f32s::from_slice(self.simd, lanes);
                    lanes.to_int::<S::i32s>().store_slice(wholes);
                }
            }
            let bin_of = |member: usize| {
                span.bin_of(Key::new(logits[member], (group * GROUP + member) as u32)) as usize
            };
            let mut add = |member: usize, count: u32| {
                let bin = &mut bins[bin_of(member)];
                bin.count += count;
                if weigher.is_some() {
                    bin.mass += mass(whole_shares[member].cast_unsigned() * count, weight);
                }
            };
            // No floor parts tokens that tie, so in a flat row whole groups of them come here.
            let are_tied = members == u64::MAX && at_least(self.simd, logits, max) == u64::MAX;
            if are_tied && bin_of(0) == bin_of(GROUP - 1) {
                add(0, GROUP as u32);
            } else {
                for member in set_bits(members) {
                    add(member, 1);
                }
            }
        });
    }
}
