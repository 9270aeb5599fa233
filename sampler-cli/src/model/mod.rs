//! A real language model for `sampler generate`: its files, its chat template and its forward pass.

pub mod chat;
mod files;
mod hub;
mod llama;

pub use self::files::ModelFiles;
pub use self::llama::{Config, Llama};
