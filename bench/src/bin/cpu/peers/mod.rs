//! llama.cpp and candle, each in its fastest set-up that keeps the tokens that we keep.
//!
//! Neither records its token, so their histories stay fixed, and that work is left out of their
//! times.

mod candle;
mod kept;
mod llama;

use std::rc::Rc;

use anyhow::Result;
use sampler_bench::{Element, Workload};

use crate::clock::Race;
use kept::Kept;

/// `keys` are llama.cpp's and candle's.
pub fn enter<'a, K: Copy, T: Element>(
    race: &mut Race<'a, K>,
    keys: [K; 2],
    workload: &'a Workload<T>,
) -> Result<()> {
    let kept: Rc<[Kept]> = Kept::of_each_row(workload)?.into();
    for &order in llama::Order::suiting(&workload.setting) {
        race.enter(
            keys[0],
            workload.count(),
            llama::Llama::new(workload, order, kept.clone()),
        );
    }
    if workload.setting.chain.is_none() {
        let candle = candle::Candle::new(workload, kept)?;
        race.enter(keys[1], workload.count(), candle);
    }
    Ok(())
}
