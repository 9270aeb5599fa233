//! The `sampler` command.
#![allow(dead_code, unused_imports)]

mod failure;
mod json_text;
mod logits;
mod output;

fn main() {}
