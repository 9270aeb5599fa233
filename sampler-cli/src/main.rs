//! The `sampler` command.
#![allow(dead_code, unused_imports)]

mod failure;
mod json_text;
mod logits;
#[cfg(feature = "model")]
mod model;
mod output;

fn main() {}
