//! Tools for studying samplers, this one and others. A draw uses none of them.

pub mod audit;
pub mod replay;
