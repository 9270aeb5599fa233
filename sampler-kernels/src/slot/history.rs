//! Growing and shrinking the history, and keeping the tables in step with it.

use super::{Feature, Header, SlotMut};

impl SlotMut<'_> {
    /// Records an output token and moves to the next step. The slot must not be full.
    #[inline(always)]
    pub fn push(&mut self, token: u32) {
        self.set(self.layout.history + self.header.state.len, token);
        if self.header.settings.has(Feature::Mirostat) {
            let shift = self.view().mu_shift();
            self.set(self.layout.decays + self.header.state.len, shift.to_bits());
        }
        self.take_in(token);
        self.header.state.step = self.header.state.step.wrapping_add(1);
        self.look_for_repeats();
    }

    /// Gives the last token the shift of `mu` that its draw found. A push alone leaves `mu` as it was.
    #[inline(always)]
    pub fn set_mu_shift(&mut self, shift: f32) {
        if self.header.settings.has(Feature::Mirostat) {
            self.set(
                self.layout.decays + self.header.state.len - 1,
                shift.to_bits(),
            );
        }
    }

    /// Undoes the last `count` pushes. The output must have that many tokens.
    #[inline(always)]
    pub fn roll_back(&mut self, count: u32) {
        if count == 0 {
            return;
        }
        self.lift_repeats();
        for _ in 0..count {
            self.header.state.len -= 1;
            let position = self.header.state.len;
            self.count_for_penalties(self.view().token(position), -1);
            self.toggle_ngram(position);
            if self.has_dry() {
                self.leave_for_dry(position + 1);
            }
        }
        self.header.state.step = self.header.state.step.wrapping_sub(count);
        self.look_for_repeats();
    }

    /// Enters the whole history into tables that hold only the parameters' rules.
    #[inline(always)]
    pub fn replay(&mut self) {
        let state = &mut self.header.state;
        // These may still describe the tables of other parameters.
        (state.context, state.follower_words, state.dry_tokens) = (0, 0, 0);
        for position in 0..core::mem::take(&mut state.len) {
            self.take_in(self.view().token(position));
        }
        self.look_for_repeats();
    }

    /// Brings the edits that depend on how the history ends up to date.
    #[inline(always)]
    fn look_for_repeats(&mut self) {
        self.ban_repeats();
        if self.has_dry() {
            self.penalise_repeats();
        }
    }

    /// The hint keeps DRY's long code out of the way of the slots that do without it.
    #[inline(always)]
    fn has_dry(&self) -> bool {
        let is_on = self.header.settings.has(Feature::Dry);
        if is_on {
            core::hint::cold_path();
        }
        is_on
    }

    /// Extends the history over `token`, which is already written just past it.
    #[inline(always)]
    fn take_in(&mut self, token: u32) {
        let (settings, position) = (&self.header.settings, self.header.state.len);
        if settings.has(Feature::TopPDecay) {
            let top_p = if token == settings.top_p_reset_id {
                settings.top_p
            } else {
                (self.view().top_p() * settings.top_p_decay).max(settings.top_p_min)
            };
            self.set(self.layout.decays + position, top_p.to_bits());
        }
        self.count_for_penalties(token, 1);
        self.toggle_ngram(position);
        if self.has_dry() {
            self.enter_for_dry(position + 1);
        }
        self.header.state.len = position + 1;
    }

    /// Counts `token`, which is just past the history, if `change` is 1. If it is -1, undoes that.
    #[inline(always)]
    fn count_for_penalties(&mut self, token: u32, change: i32) {
        let Header { settings, state } = &*self.header;
        let (position, window) = (state.len, settings.penalty_window);
        if window == 0 {
            return;
        }
        let first_counted = settings.prompt_ignore_length.min(state.prompt_len);

        // The token enters the window, and the one a window back leaves it. One loop serves both,
        // which keeps a single copy of the table's code in each kernel.
        let (mut at, mut token, mut change) = (position, token, change);
        loop {
            self.update_entry(token, |entry| {
                entry.seen = entry.seen.wrapping_add_signed(change);
                if at >= first_counted {
                    entry.counted = entry.counted.wrapping_add_signed(change);
                }
            });
            if at != position || position < window {
                return;
            }
            at -= window;
            (token, change) = (self.view().token(at), -change);
        }
    }
}
