//! A model that keeps nothing of its sequences, so that all the work counted is the generator's.

use std::sync::{Arc, Mutex};

use sampler_decode::sampler_host::Logits;
use sampler_decode::*;

/// Token 0 is the end id, and the others are the letters and then numbers.
pub fn tokenizer(len: usize) -> Tokenizer {
    let piece = |id: usize| match id {
        0 => Piece::Special("<end>".into()),
        1..=26 => Piece::Bytes(vec![b'a' + id as u8 - 1]),
        _ => Piece::text(&format!(" {id}")),
    };
    Tokenizer::from_pieces((0..len).map(piece))
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub calls: usize,
    pub tokens: usize,
    /// The most in one call.
    pub most_tokens: usize,
    pub most_rows: usize,
}

/// Counts upwards from the last token, almost surely, and skips the end id.
pub struct Counter {
    pub info: ModelInfo,
    pub tally: Arc<Mutex<Tally>>,
    rows: Vec<f32>,
}

impl Counter {
    pub fn new(vocab: usize) -> Self {
        let mut info = ModelInfo::new(vocab, 1 << 24);
        info.end_ids = vec![0];
        info.scores_guesses = true;
        info.additional_outputs = vec!["hidden".into()];
        Self {
            info,
            tally: Arc::default(),
            rows: Vec::new(),
        }
    }

    pub fn tally(&self) -> Tally {
        *self.tally.lock().unwrap()
    }
}

impl Model for Counter {
    fn info(&self) -> ModelInfo {
        self.info.clone()
    }

    fn forward(&mut self, inputs: &[Input<'_>]) -> Result<Logits<'_>, ModelError> {
        let vocab = self.info.vocab_size;
        let rows = inputs.iter().map(Input::rows).sum();
        let tokens = inputs.iter().map(|input| input.tokens.len()).sum();
        let mut tally = self.tally.lock().unwrap();
        *tally = Tally {
            calls: tally.calls + 1,
            tokens: tally.tokens + tokens,
            most_tokens: tally.most_tokens.max(tokens),
            most_rows: tally.most_rows.max(rows),
        };
        self.rows.clear();
        self.rows.resize(rows * vocab, 0.0);
        let lasts = inputs.iter().flat_map(|input| {
            let scored = &input.tokens[input.tokens.len() - input.scored_tokens..];
            scored
                .iter()
                .chain(input.guesses.iter().map(|guess| &guess.token))
        });
        for (row, &last) in self.rows.chunks_mut(vocab).zip(lasts) {
            row[0] = -50.0;
            row[1 + last as usize % (vocab - 1)] = 30.0;
        }
        Ok(Logits::new(&self.rows, vocab)?)
    }

    fn fork(&mut self, _: SequenceId, _: SequenceId) -> Result<(), ModelError> {
        Ok(())
    }

    fn truncate(&mut self, _: SequenceId, _: usize) -> Result<(), ModelError> {
        Ok(())
    }

    fn release(&mut self, _: SequenceId) {
        self.rows = Vec::new();
    }

    fn additional_output(&mut self, _: &str, _: usize) -> Result<Vec<f32>, ModelError> {
        Ok(vec![0.0; 1024])
    }
}
