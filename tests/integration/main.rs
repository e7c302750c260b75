//! The real programs, driven as a user would. One binary, so that it is linked once.

mod docs;
mod energy;
mod generate;
mod hub;
#[cfg(feature = "train")]
mod long;
mod results;
mod shared;
mod supervisor;
mod support;
#[cfg(feature = "train")]
mod trainer;
