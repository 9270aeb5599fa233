//! The settings that are measured, on the CPU and on the GPU alike.

use anyhow::{Result, ensure};
use sampler_host::LogprobsMode;

use crate::Chain;

/// The temperature of every setting that names no other.
pub const TEMPERATURE: f32 = 0.8;
/// The penalty of every setting with a history. It is the one kind that all peers have.
pub const REPETITION_PENALTY: f32 = 1.1;

/// Why a setting is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// What most requests use. These have targets of their own.
    Common,
    /// Options that cost more.
    Heavy,
    /// llama.cpp's samplers.
    Llama,
    /// Inputs that defeat the shortcuts.
    Hostile,
}

impl Group {
    fn name(self) -> &'static str {
        match self {
            Self::Common => "common",
            Self::Heavy => "heavy",
            Self::Llama => "llama",
            Self::Hostile => "hostile",
        }
    }
}

/// What the rows hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A model's logits.
    Real,
    /// One value.
    Equal,
    /// A straight rise from -10 to 10.
    Ascending,
}

/// How many tokens top-k keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopK {
    /// So many.
    Fixed(u32),
    /// Half of the vocabulary.
    Half,
}

/// Which tokens a mask allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mask {
    /// A random half.
    Half,
    /// A single one.
    One,
}

/// The tokens under the repetition penalty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct History {
    /// How many different ones there are.
    pub distinct: usize,
    /// How many there are with their repeats.
    pub len: usize,
}

/// `no_repeat_ngram_size`, and the prompt that it looks back on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NgramBan {
    /// Tokens in an n-gram.
    pub size: u32,
    /// Tokens in the prompt.
    pub prompt_len: usize,
    /// How many different ones it has, repeated as in a text. With `None` they are uniformly random.
    pub distinct: Option<usize>,
}

/// Rows and parameters, apart from any sampler.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "the fields are named as the parameters are")]
pub struct Setting {
    pub name: &'static str,
    pub group: Group,
    pub shape: Shape,
    pub is_greedy: bool,
    pub temperature: f32,
    pub top_k: Option<TopK>,
    pub top_p: Option<f32>,
    pub min_p: Option<f32>,
    pub history: Option<History>,
    pub ngram_ban: Option<NgramBan>,
    pub logprobs: Option<u32>,
    pub logprobs_mode: LogprobsMode,
    pub mask: Option<Mask>,
    pub has_dense_bias: bool,
    pub chain: Option<Chain>,
}

const PLAIN: Setting = Setting {
    name: "temperature",
    group: Group::Common,
    shape: Shape::Real,
    is_greedy: false,
    temperature: TEMPERATURE,
    top_k: None,
    top_p: None,
    min_p: None,
    history: None,
    ngram_ban: None,
    logprobs: None,
    logprobs_mode: LogprobsMode::Raw,
    mask: None,
    has_dense_bias: false,
    chain: None,
};

#[rustfmt::skip]
const ALL: &[Setting] = {
    use {Group::*, Shape::*};
    const fn history(distinct: usize, len: usize) -> Option<History> {
        Some(History { distinct, len })
    }
    const fn ngram_ban(size: u32, distinct: Option<usize>) -> Option<NgramBan> {
        Some(NgramBan { size, prompt_len: 100_000, distinct })
    }
    const fn llama(name: &'static str, chain: Chain) -> Setting {
        Setting { name, group: Llama, chain: Some(chain), ..PLAIN }
    }
    let greedy = Setting::GREEDY;
    let top_k = Setting { name: "top-k", top_k: Some(TopK::Fixed(50)), ..PLAIN };
    let top_p = Setting { name: "top-p", top_p: Some(0.9), ..PLAIN };
    let both = Setting { name: "top-k-top-p", top_k: top_k.top_k, ..top_p };
    let min_p = Setting { name: "min-p", min_p: Some(0.05), ..PLAIN };
    let logprobs = Setting { name: "logprobs", logprobs: Some(5), ..both };
    let processed = Setting { logprobs: Some(5), logprobs_mode: LogprobsMode::Processed, ..PLAIN };
    let cold = Setting { temperature: 1e-38, top_p: Some(1e-6), ..PLAIN };
    &[
        greedy,
        top_k,
        both,
        min_p,
        PLAIN,
        top_p,
        Setting { name: "penalties", history: history(256, 256), ..both },
        logprobs,

        Setting { name: "top-k-1024", group: Heavy, top_k: Some(TopK::Fixed(1024)), ..both },
        Setting { name: "mask", group: Heavy, mask: Some(Mask::Half), ..both },
        Setting { name: "dense-bias", group: Heavy, has_dense_bias: true, ..both },
        Setting { name: "penalties-4096", group: Heavy, history: history(4096, 4096), ..both },
        Setting { name: "history-100k", group: Heavy, history: history(4096, 100_000), ..both },
        Setting { name: "temperature-processed", group: Heavy, ..processed },
        Setting { name: "top-p-processed", group: Heavy, top_p: top_p.top_p, ..processed },
        Setting { name: "top-p-0.01", group: Heavy, top_p: Some(0.01), ..PLAIN },
        Setting { name: "ngram-100k", group: Heavy, ngram_ban: ngram_ban(3, None), ..both },
        Setting { name: "ngram-repetitive", group: Heavy, ngram_ban: ngram_ban(2, Some(4096)), ..both },

        llama("llama-default", Chain::Default),
        llama("llama-dry-xtc", Chain::DryXtc),
        llama("typical-p", Chain::Typical),
        llama("top-n-sigma", Chain::TopNSigma),
        llama("mirostat", Chain::Mirostat),

        Setting { name: "equal-greedy", group: Hostile, shape: Equal, ..greedy },
        Setting { name: "equal-top-k-top-p", group: Hostile, shape: Equal, ..both },
        Setting { name: "equal-min-p", group: Hostile, shape: Equal, ..min_p },
        Setting { name: "equal-top-p", group: Hostile, shape: Equal, ..top_p },
        Setting { name: "equal-logprobs", group: Hostile, shape: Equal, ..logprobs },
        Setting { name: "equal-cold-top-p", group: Hostile, shape: Equal, ..cold },
        Setting { name: "ascending-greedy", group: Hostile, shape: Ascending, ..greedy },
        Setting { name: "ascending-top-k-top-p", group: Hostile, shape: Ascending, ..both },
        Setting { name: "ascending-top-p", group: Hostile, shape: Ascending, ..top_p },
        Setting { name: "one-allowed", group: Hostile, mask: Some(Mask::One), ..both },
        Setting { name: "top-k-half", group: Hostile, top_k: Some(TopK::Half), ..PLAIN },
        Setting { name: "top-p-0.999", group: Hostile, top_p: Some(0.999), ..PLAIN },
    ]
};

impl Setting {
    /// The cheapest draw, which the others are measured against.
    pub const GREEDY: Self = Self {
        name: "greedy",
        is_greedy: true,
        ..PLAIN
    };

    /// The settings with these names or in these groups. With no names, all of them.
    pub fn chosen(names: &[String]) -> Result<Vec<Self>> {
        let is_called =
            |setting: &Self, name: &str| [setting.name, setting.group.name()].contains(&name);
        for name in names {
            ensure!(
                ALL.iter().any(|setting| is_called(setting, name)),
                "no setting is called `{name}`. The groups are common, heavy, llama and hostile, and \
                 the settings are {}",
                ALL.iter().map(|s| s.name).collect::<Vec<_>>().join(", ")
            );
        }
        let is_chosen = |s: &Self| names.is_empty() || names.iter().any(|name| is_called(s, name));
        Ok(ALL.iter().copied().filter(is_chosen).collect())
    }

    /// Whether other samplers are set up to do the same work.
    pub fn has_peers(&self) -> bool {
        self.temperature == TEMPERATURE
            && self.ngram_ban.is_none()
            && self.logprobs_mode == LogprobsMode::Raw
    }

    /// Tokens in the prompt, and how many different ones it has unless they are uniformly random.
    pub fn prompt(&self) -> (usize, Option<usize>) {
        match (self.chain, self.ngram_ban, self.history) {
            (Some(Chain::DryXtc), ..) => (Chain::DRY_PROMPT.0, Some(Chain::DRY_PROMPT.1)),
            (_, Some(ban), _) => (ban.prompt_len, ban.distinct),
            (.., Some(history)) => (history.len, Some(history.distinct)),
            _ => (0, None),
        }
    }

    /// Top-k's `k` at a vocabulary.
    pub fn k(&self, vocab: usize) -> Option<u32> {
        self.top_k.map(|k| match k {
            TopK::Fixed(k) => k,
            TopK::Half => vocab as u32 / 2,
        })
    }
}
