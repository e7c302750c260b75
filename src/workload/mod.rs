//! Models and data, as far as they can be handled without libtorch.

pub mod dataset;
pub mod examples;
mod hub;
pub mod inputs;
pub mod model;
mod rows;
pub mod selection;
mod source;
mod splits;
