//! A slice's passes on the CPU.
//!
//! A thread copies the slice into a whole row of bans, which it keeps. The ordinary edits and passes
//! then work on it by global ids, and never open a group outside it.

use fearless_simd::prelude::*;
use sampler_kernels::edit::{BANNED, Edits};
use sampler_kernels::mass::Mass;
use sampler_kernels::rank::Key;
use sampler_kernels::shard::{Gathered, List, Ranking, Setup, Slice, Team};
use sampler_kernels::slot::Slot;

use crate::batch::Values;
use crate::cpu::isa::vectorized;
use crate::cpu::row::CpuRow;
use crate::cpu::scan::scan;
use crate::cpu::source::{GROUP, Source, widen_into};
use crate::cpu::{Input, Workspace};

/// One thread does all of a pair's work.
pub(super) struct Alone;

impl Team for Alone {
    #[inline(always)]
    fn share(&self, len: u32, work: impl FnMut(u32)) {
        (0..len).for_each(work);
    }

    fn sync(&self) {}

    fn sum(&mut self, value: u32) -> u32 {
        value
    }

    fn sum_mass(&mut self, mass: Mass) -> Mass {
        mass
    }
}

/// What a thread needs for slices beside its scratch. It is empty unless the sampler is a shard.
#[derive(Clone, Default)]
pub(in crate::cpu) struct SliceRoom {
    row: Vec<f32>,
    /// All ranks' keys, while the best are picked.
    keys: Vec<Key>,
}

impl SliceRoom {
    pub fn new(setup: &Setup) -> Self {
        Self {
            row: vec![BANNED; setup.vocab as usize],
            keys: vec![Key(0); (setup.ranks * setup.candidates.max(setup.logprobs)) as usize],
        }
    }
}

pub(super) struct CpuSlice<'a, S> {
    row: CpuRow<'a, S>,
    team: Alone,
    keys: &'a mut [Key],
    setup: &'a Setup,
}

impl<'a, S: Simd> CpuSlice<'a, S> {
    /// `logits` are the slice's, and may be left out if they will not be shown.
    #[inline(always)]
    pub fn new(
        simd: S,
        workspace: &'a mut Workspace,
        slot: Slot<'a>,
        setup: &'a Setup,
        logits: Option<Values>,
    ) -> Self {
        workspace.fit(setup.vocab as usize, slot);
        let SliceRoom { row, keys } = &mut workspace.slice_room;
        if let Some(logits) = logits {
            let own = &mut row[setup.start as usize..setup.end as usize];
            widen_into(logits.slice(0, own.len()), own);
        }
        let input = Input::new(Values::F32(row));
        let row = CpuRow::new(simd, input, slot, &mut workspace.scratch, &mut []);
        Self {
            row,
            team: Alone,
            keys,
            setup,
        }
    }
}

impl<'a, S: Simd> Slice for CpuSlice<'a, S> {
    type Row = CpuRow<'a, S>;
    type Team = Alone;

    fn row(&self) -> &Self::Row {
        &self.row
    }

    fn row_mut(&mut self) -> &mut Self::Row {
        &mut self.row
    }

    fn team(&self) -> &Alone {
        &self.team
    }

    fn team_mut(&mut self) -> &mut Alone {
        &mut self.team
    }

    #[inline(never)]
    fn show(&mut self, ranking: Ranking) -> f32 {
        let (row, first) = (&mut self.row, self.setup.first_group() as usize);
        let (model, groups) = (row.input.model, first..first + self.setup.groups() as usize);
        let values = model.slice(
            first * GROUP,
            model.len().min(groups.end * GROUP) - first * GROUP,
        );
        row.scratch.maxima.fill(BANNED);
        if !vectorized!(
            row.simd,
            scan(row.simd, values, &mut row.scratch.maxima[first..])
        ) {
            return f32::INFINITY;
        }
        row.source = match ranking {
            Ranking::Edited => Source::new(model, Edits::new(row.slot, false)),
            Ranking::Raw => Source::unedited(model),
        };
        row.edit_maxima(groups)
    }

    fn raw_logit(&self, id: u32) -> f32 {
        Source::unedited(self.row.input.model).unedited_logit(id)
    }

    fn group_max(&self, group: u32) -> f32 {
        self.row.maxima()[group as usize]
    }

    fn set_max(&mut self, max: f32) {
        self.row.max = max;
    }

    #[inline(always)]
    fn set_group_maxima(&mut self, len: u32, change: impl Fn(&Self::Row, u32) -> (u32, f32)) {
        for index in 0..len {
            let (group, max) = change(&self.row, index);
            let scratch = &mut *self.row.scratch;
            let maxima = match self.row.source.is_changed() {
                true => &mut scratch.edited_maxima,
                false => &mut scratch.maxima,
            };
            maxima[group as usize] = max;
        }
    }

    #[inline(never)]
    fn list_best(&mut self, offers: &Gathered, list: List, wanted: u32, start: u32) {
        let (wanted, mut len) = (wanted as usize, 0);
        for keys in (0..offers.ranks()).map(|rank| offers.keys(rank, list)) {
            for place in 0..keys.count() {
                self.keys[len] = keys.at(place);
                len += 1;
            }
        }
        let best_first = |a: &Key, b: &Key| b.cmp(a);
        if wanted < len {
            self.keys[..len].select_nth_unstable_by(wanted, best_first);
        }
        self.keys[..wanted].sort_unstable_by(best_first);
        self.row.scratch.list[start as usize..][..wanted].copy_from_slice(&self.keys[..wanted]);
    }

    fn copy_listed(&mut self, start: u32, len: u32) {
        self.row
            .scratch
            .list
            .copy_within(start as usize..(start + len) as usize, 0);
    }
}
