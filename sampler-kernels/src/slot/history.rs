//! Growing and shrinking the history, and keeping the tables in step with it.

use super::{Feature, Header, SlotMut};

impl SlotMut<'_> {
    /// Records an output token and moves to the next step. The slot must not be full.
    #[inline(always)]
    pub fn push(&mut self, token: u32) {
        self.set(self.layout.history + self.header.state.len, token);
        self.take_in(token);
        self.header.state.step = self.header.state.step.wrapping_add(1);
    }

    /// Undoes the last `count` pushes. The output must have that many tokens.
    #[inline(always)]
    pub fn roll_back(&mut self, count: u32) {
        for _ in 0..count {
            self.header.state.len -= 1;
            self.hash_suffix();
            self.track(self.view().token(self.header.state.len), false);
        }
        self.header.state.step = self.header.state.step.wrapping_sub(count);
    }

    /// Enters the whole history into tables that hold only the parameters' rules.
    #[inline(always)]
    pub fn replay(&mut self) {
        let len = core::mem::take(&mut self.header.state.len);
        // The hash may be that of other parameters, and n-grams of one token read it at once.
        self.header.state.suffix_hash = 0;
        for position in 0..len {
            self.take_in(self.view().token(position));
        }
    }

    /// Extends the history over `token`, which is already written just past it.
    #[inline(always)]
    fn take_in(&mut self, token: u32) {
        let Header { settings, state } = &*self.header;
        if settings.has(Feature::TopPDecay) {
            let top_p = if token == settings.top_p_reset_id {
                settings.top_p
            } else {
                (self.view().top_p() * settings.top_p_decay).max(settings.top_p_min)
            };
            self.set(self.layout.decays + state.len, top_p.to_bits());
        }
        self.track(token, true);
        self.header.state.len += 1;
        self.hash_suffix();
    }

    /// Adds or removes the traces of `token`, which is just past the history.
    #[inline(always)]
    fn track(&mut self, token: u32, is_added: bool) {
        let Header { settings, state } = &*self.header;
        let (position, window) = (state.len, settings.penalty_window);
        let (has_penalties, has_ngrams) = (window != 0, settings.ngram_size != 0);
        if !settings.tracks_tokens() {
            return;
        }
        let first_counted = settings.prompt_ignore_length.min(state.prompt_len);
        self.note_ngram(token, is_added);

        // The token enters the window, and the one a window back leaves it. One loop serves both,
        // which keeps a single copy of the table's code in each kernel.
        let (mut at, mut token, mut change) = (position, token, if is_added { 1 } else { -1 });
        loop {
            self.update_entry(token, |entry| {
                let add = |count: u32, is_kept: bool| {
                    count.wrapping_add_signed(change * i32::from(is_kept))
                };
                entry.seen = add(entry.seen, has_penalties);
                entry.counted = add(entry.counted, has_penalties && at >= first_counted);
                entry.occurrences = add(entry.occurrences, has_ngrams && at == position);
            });
            if at != position || !has_penalties || position < window {
                return;
            }
            at -= window;
            (token, change) = (self.view().token(at), -change);
        }
    }
}
