use rand_mt::Mt;

/// torch's CPU generator, with the two conversions that its samplers use.
///
/// ```
/// use sampler_host::replay::TorchRng;
///
/// // torch.manual_seed(42); torch.rand(1)
/// assert_eq!(TorchRng::manual_seed(42).rand(), 0.882_269_26);
/// ```
#[derive(Clone, Debug)]
pub struct TorchRng(Mt);

impl TorchRng {
    /// `torch.manual_seed(seed)`. torch ignores the high 32 bits.
    pub fn manual_seed(seed: u64) -> Self {
        Self(Mt::new(seed as u32))
    }

    /// The next element of an f32 `torch.rand`: one of 2^24 values in [0, 1).
    pub fn rand(&mut self) -> f32 {
        self.uniform(24) as f32
    }

    /// The next element of `Tensor.exponential_()`, before it is rounded to the tensor's type.
    pub fn exponential(&mut self) -> f64 {
        -libm::log1p(-self.uniform(53))
    }

    /// One of the `2^bits` multiples of `2^-bits` in [0, 1).
    pub(super) fn uniform(&mut self, bits: u32) -> f64 {
        let mut random = u64::from(self.0.next_u32());
        if bits > 32 {
            random = random << 32 | u64::from(self.0.next_u32());
        }
        let values = 1u64 << bits;
        (random & (values - 1)) as f64 / values as f64
    }
}
