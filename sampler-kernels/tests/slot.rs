//! A slot's tables, against a search of the history, and against tokens chosen to flood them.
#![cfg(feature = "std")]

use sampler_kernels::edit::{BANNED, Edits};
use sampler_kernels::philox::Philox;
use sampler_kernels::slot::{Feature, Header, Layout, Room, Settings, Slot, SlotMut, State};

/// Under this key every search starts at the same cell.
const COLLIDING_KEY: [u32; 2] = [0, 0];

struct Tables {
    header: Header,
    layout: Layout,
    words: Vec<u32>,
}

fn layout(vocab: u32, history: u32) -> Layout {
    Layout::new(Room {
        vocab,
        history,
        rule_ids: 0,
        tracks_tokens: true,
        tracks_ngrams: true,
        has_decay: false,
        has_dense_bias: false,
        has_allowed_ids: false,
        has_dry: false,
    })
}

impl Tables {
    fn new(layout: Layout, hash_key: [u32; 2], ngram_size: u32, prompt: &[u32]) -> Self {
        let settings = Settings {
            features: Feature::NgramBan as u32,
            ngram_size,
            penalty_window: layout.max_len / 2,
            ..Settings::PLAIN
        };
        let state = State {
            len: prompt.len() as u32,
            ..State::default()
        };
        let mut tables = Self {
            header: Header { settings, state },
            layout: Layout { hash_key, ..layout },
            words: vec![0; layout.words as usize],
        };
        tables.words[layout.history as usize..][..prompt.len()].copy_from_slice(prompt);
        tables.slot().replay();
        tables
    }

    fn slot(&mut self) -> SlotMut<'_> {
        SlotMut::new(&mut self.header, &self.layout, &mut self.words)
    }

    fn edits(&self) -> Edits<'_> {
        Edits::new(Slot::new(&self.header, &self.layout, &self.words), false)
    }

    /// The most cells that a search of the n-grams, or of the entries' index, may have to pass.
    fn longest_runs(&self) -> [usize; 2] {
        let layout = &self.layout;
        let tables = [
            (layout.ngrams, layout.ngram_bits),
            (layout.index, layout.index_bits),
        ];
        tables.map(|(start, bits)| {
            let runs = self.words[start as usize..][..1 << bits].split(|&cell| cell == 0);
            runs.map(<[u32]>::len).max().unwrap()
        })
    }
}

fn repeats_by_search(history: &[u32], size: usize) -> Vec<u32> {
    let repeated = history.windows(size).filter_map(|ngram| {
        let (last, context) = ngram.split_last()?;
        history.ends_with(context).then_some(*last)
    });
    let mut repeats: Vec<u32> = repeated.collect();
    repeats.sort_unstable();
    repeats.dedup();
    repeats
}

#[test]
fn the_ban_follows_pushes_and_roll_backs() {
    const ROOM: usize = 120;
    const SPACING: u32 = 67;
    let random = &mut Philox::new(3, 0, 0);
    for (size, alphabet) in [(1, 70), (2, 1), (2, 70), (3, 2), (3, 20), (4, 3), (9, 2)] {
        for key in [COLLIDING_KEY, [random.next_word(), random.next_word()]] {
            let (layout, mut history) = (layout(alphabet * SPACING, ROOM as u32), Vec::new());
            let mut tables = Tables::new(layout, key, size, &history);
            let mut bans = 0;
            for _ in 0..1500 {
                let mut below = |bound: usize| random.next_word() as usize % bound;
                if below(50) == 0 {
                    tables = Tables::new(layout, key, size, &history);
                } else if history.len() == ROOM || below(20) == 0 {
                    let most = if below(8) == 0 { ROOM } else { 6 };
                    let count = below(most.min(history.len()) + 1);
                    history.truncate(history.len() - count);
                    tables.slot().roll_back(count as u32);
                } else {
                    // Half of the tokens are 0, whose list of followers so grows long.
                    let token = (below(2) * below(alphabet as usize)) as u32 * SPACING;
                    history.push(token);
                    tables.slot().push(token);
                }

                let (edits, expected) =
                    (tables.edits(), repeats_by_search(&history, size as usize));
                let tokens = (0..alphabet).map(|letter| letter * SPACING);
                let banned = tokens.filter(|&token| edits.apply(0.0, token) == BANNED);
                assert_eq!(banned.collect::<Vec<_>>(), expected, "{size} {history:?}");
                for group in 0..(alphabet * SPACING).div_ceil(64) {
                    let is_marked = edits.masked_groups(group / 32) >> (group % 32) & 1 != 0;
                    assert_eq!(is_marked, expected.iter().any(|token| token / 64 == group));
                }
                bans += expected.len();
            }
            assert!(bans > 100, "{size}, {alphabet}: {bans}");

            tables.slot().roll_back(history.len() as u32);
            assert_eq!(tables.longest_runs(), [0, 0]);
            assert_eq!(tables.header.state.follower_words, 0);
        }
    }
}

#[test]
fn the_lists_of_followers_fit_their_room() {
    // With one context, every token is a follower. A list is at its largest when it has just grown.
    for len in 1..70 {
        let (layout, prompt) = (layout(100, len), Vec::from_iter(0..len));
        let tables = Tables::new(layout, COLLIDING_KEY, 1, &prompt);
        assert!(layout.followers + tables.header.state.follower_words <= layout.mask);
    }
}

#[test]
fn tokens_chosen_to_collide_under_one_key_do_not_under_another() {
    const LEN: usize = 1000;
    let (random, layout) = (&mut Philox::new(4, 0, 0), layout(1 << 17, LEN as u32));
    let mut key = || [random.next_word(), random.next_word()];

    // Whoever knows the key can pick the tokens whose searches start in the first few cells.
    let (known, mut prompt) = (key(), Vec::new());
    let mut probe = Tables::new(layout, known, 1, &[]);
    for token in 0..1 << 17 {
        probe.slot().push(token);
        let first_cells = &probe.words[layout.index as usize..][..32];
        if first_cells.iter().any(|&cell| cell != 0) && prompt.len() < LEN {
            prompt.push(token);
        }
        probe.slot().roll_back(1);
    }
    let flooded = Tables::new(layout, known, 2, &prompt).longest_runs();
    assert!(flooded.iter().all(|&run| run >= LEN / 2), "{flooded:?}");

    let evenly_spaced = Vec::from_iter((0..LEN as u32).map(|index| index * 128));
    for prompt in [prompt, evenly_spaced] {
        for _ in 0..20 {
            let runs = Tables::new(layout, key(), 2, &prompt).longest_runs();
            assert!(runs.iter().all(|&run| run < 64), "{runs:?}");
        }
    }
}

#[test]
fn every_layout_has_a_key_of_its_own() {
    assert_ne!(layout(1, 1).hash_key, layout(1, 1).hash_key);
}
