//! From records to the results table, and from the table to files.

pub mod collect;
mod energy;
pub mod export;
pub mod row;
pub mod select;
pub mod summary;
pub mod table;
