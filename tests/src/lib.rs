//! What the tests share: the oracle, generators of rows and requests, and the back ends.
//!
//! `docs/testing.md` says how to run them and what they establish.

mod backend;
pub mod fixtures;
pub mod generate;
pub mod oracle;
mod property;
mod report;
mod request;
pub mod statistics;

pub use backend::{Backend, one_row};
pub use property::{Scope, depth, for_all};
pub use report::{Outcome, Report, bits, outcomes};
pub use request::Request;
