//! The real programs, driven as a user would. One binary, so that it is linked once.

#[cfg(feature = "train")]
mod checkpoints;
mod clusters;
mod docs;
mod energy;
mod generate;
mod hub;
mod limits;
#[cfg(feature = "train")]
mod long;
mod measure;
mod results;
mod shared;
mod submit;
mod supervisor;
mod support;
#[cfg(feature = "train")]
mod trainer;
