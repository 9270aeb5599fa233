//! The head of the ranking, as far as the group maxima and the entries show it.

use super::block::{Block, THREADS, strided};
use super::intrinsics::{atomic, global, thread};
use super::part::each;
use super::view::View;
use crate::GROUP;
use crate::edit::BANNED;
use crate::launch::CACHED_GROUPS;
use crate::plan::bisect;
use crate::rank::{Key, Span};

#[derive(Clone, Copy)]
pub struct Leaders {
    /// A cut that keeps the best token of this thread's groups and entries.
    own_best: Key,
    /// The best such cut in the block.
    pub best: Key,
}

impl Leaders {
    pub const NONE: Self = Self {
        own_best: Key(0),
        best: Key(0),
    };

    /// Takes in `scan`'s maxima, raises them by the entries, and finds the best.
    #[inline(always)]
    pub fn load(block: &mut Block, view: View, scanned: *const f32) -> Self {
        let (mut max, mut best_group, mut first) = (BANNED, 0, block.thread);
        // Eight loads are in flight at a time.
        while first < view.groups {
            let group = |index: usize| first + index as u32 * THREADS;
            let (from, to) = (
                scanned.wrapping_add(first as usize),
                view.maxima.wrapping_add(first as usize),
            );
            // SAFETY: only groups that exist are loaded, and `scan` wrote them.
            let maxima = each!(|i in 8| unsafe {
                global::load_if_below(from.wrapping_add(i * THREADS as usize), group(i), view.groups)
            });
            // SAFETY: the groups are this thread's, and exist or are within the shared array.
            let store = |i: usize| unsafe { *to.add(i * THREADS as usize) = maxima[i] };
            if view.groups <= CACHED_GROUPS {
                each!(|i in 8| store(i));
            } else {
                each!(|i in 8| if group(i) < view.groups {
                    store(i);
                });
            }
            each!(|i in 8| {
                best_group = if maxima[i] > max { group(i) } else { best_group };
                max = max.max(maxima[i]);
            });
            first = group(8);
        }
        let mut own_best = Key::group_floor(max, best_group);
        if view.entries() != 0 {
            thread::sync_threads();
            strided!(block, place < view.entries(), {
                // SAFETY: there is a key for each entry, and until the next barrier the maxima
                // are only raised.
                unsafe {
                    let key = *view.entry_keys.add(place as usize);
                    atomic::max_f32(view.maxima.add((key.id() / GROUP) as usize), key.logit());
                    own_best = own_best.max(key);
                }
            });
        }
        Self {
            own_best,
            best: block.reduce(own_best, Key::max),
        }
    }

    /// [`Row::floor`](crate::plan::Row::floor).
    #[inline(always)]
    pub fn floor(self, block: &mut Block, view: View, k: u32) -> Key {
        let own_best = self.own_best;
        let if_finite = |key: Key| {
            if key >= Key::FINITE {
                key
            } else {
                Key(u64::MAX)
            }
        };
        // For a small `k` each thread's best is evidence enough, and a barrier counts those.
        if k <= THREADS / 2 && thread::sync_threads_count(own_best >= Key::FINITE) >= k {
            let own_max = own_best.logit();
            let least = block.reduce(if own_max > BANNED { own_max } else { f32::MAX }, f32::min);
            return bisect(
                Span {
                    low: Key::last_at(least),
                    high: self.best,
                },
                k,
                #[inline(always)]
                |logit| thread::sync_threads_count(own_max >= logit),
                #[inline(always)]
                |cut| thread::sync_threads_count(own_best >= cut),
            );
        }
        let (mut least, mut finite) = (Key(u64::MAX), 0);
        strided!(block, group < view.groups, {
            let key = Key::group_floor(view.group_max(group), group);
            (least, finite) = (
                least.min(if_finite(key)),
                finite + u32::from(key >= Key::FINITE),
            );
        });
        let (least, finite) = block.reduce((least, finite), |a: (Key, u32), b| {
            (a.0.min(b.0), a.1 + b.1)
        });
        if finite < k {
            return Key::FINITE;
        }
        let block = core::cell::RefCell::new(block);
        let count = #[inline(always)]
        |cut: Key| {
            let (block, mut count) = (&mut **block.borrow_mut(), 0);
            strided!(block, group < view.groups, {
                count +=
                    u32::from(view.group_max(group) >= cut.least_logit(group * GROUP + GROUP - 1));
            });
            block.reduce(count, |a, b| a + b)
        };
        bisect(
            Span {
                low: least,
                high: self.best,
            },
            k,
            #[inline(always)]
            |logit| count(Key::last_at(logit)),
            count,
        )
    }
}
