//! What an output has gathered, token by token, in a form that beams can share.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use crate::TokenLogprobs;

/// The model's additional outputs at one position, in the order of `additional_model_outputs`.
///
/// The model lends its logits for as long as tokens are drawn, and can only be asked for these
/// afterwards. So the cell is filled at the end of the step.
pub(super) type AdditionalRow = Arc<OnceLock<Vec<Vec<f32>>>>;

/// A run of tokens and their results. A list that the request did not ask for stays empty.
#[derive(Clone, Default)]
pub(super) struct Segment {
    pub tokens: Vec<u32>,
    pub text: String,
    pub logprobs: Vec<TokenLogprobs>,
    pub kept: Vec<usize>,
    /// The rows, end to end.
    pub logits: Vec<f32>,
    pub additional: Vec<AdditionalRow>,
}

impl Segment {
    pub fn push_logits(&mut self, row: &[f32]) {
        // Doubling could leave as much memory unused as the request is charged for.
        if self.logits.capacity() - self.logits.len() < row.len() {
            (self.logits).reserve_exact(row.len().max(self.logits.len() / 8));
        }
        self.logits.extend(row);
    }
}

/// A sampled output is all in `latest`. A beam [seals](Self::seal) each token, so that following
/// it with several candidates copies nothing, however long it is.
#[derive(Clone, Default)]
pub(super) struct Transcript {
    sealed: Option<Arc<Link>>,
    sealed_len: usize,
    pub latest: Segment,
}

struct Link {
    segment: Segment,
    before: Option<Arc<Link>>,
}

/// The default would recurse once for each token, and overflow the stack.
impl Drop for Link {
    fn drop(&mut self) {
        let mut next = self.before.take();
        while let Some(mut link) = next.and_then(Arc::into_inner) {
            next = link.before.take();
        }
    }
}

impl Transcript {
    /// How many tokens it has.
    pub fn len(&self) -> usize {
        self.sealed_len + self.latest.tokens.len()
    }

    /// The tokens from a position on.
    pub fn tokens_since(&self, position: usize) -> Cow<'_, [u32]> {
        if let Some(start) = position.checked_sub(self.sealed_len) {
            return self.latest.tokens[start..].into();
        }
        let backwards = self
            .newest_first()
            .flat_map(|segment| segment.tokens.iter().rev());
        let mut tokens: Vec<_> = backwards.take(self.len() - position).copied().collect();
        tokens.reverse();
        tokens.into()
    }

    /// Makes all that it holds shared by its clones.
    pub fn seal(&mut self) {
        self.sealed_len = self.len();
        self.sealed = Some(Arc::new(Link {
            segment: std::mem::take(&mut self.latest),
            before: self.sealed.take(),
        }));
    }

    /// Brings all that it holds into `latest`.
    pub fn gather(&mut self) {
        if self.sealed.is_none() {
            return;
        }
        let segments: Vec<_> = self.newest_first().collect();
        let mut whole = Segment::default();
        (whole.logits).reserve_exact(segments.iter().map(|segment| segment.logits.len()).sum());
        for segment in segments.into_iter().rev() {
            whole.tokens.extend(&segment.tokens);
            whole.text.push_str(&segment.text);
            whole.logprobs.extend_from_slice(&segment.logprobs);
            whole.kept.extend(&segment.kept);
            whole.logits.extend(&segment.logits);
            whole.additional.extend_from_slice(&segment.additional);
        }
        *self = Self {
            latest: whole,
            ..Self::default()
        };
    }

    fn newest_first(&self) -> impl Iterator<Item = &Segment> {
        let links = std::iter::successors(self.sealed.as_deref(), |link| link.before.as_deref());
        std::iter::once(&self.latest).chain(links.map(|link| &link.segment))
    }
}
