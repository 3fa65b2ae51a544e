//! Tests of the format as a whole, on seeded random programs.

mod damage;
mod extended;
mod hostile;
mod promise;
pub(crate) mod random;
mod round_trip;
mod size;
mod writing;
