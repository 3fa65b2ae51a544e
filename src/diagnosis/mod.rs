//! Says in words why a line or a launch is slow, from the statistics of a result.

mod launch;
mod line;

pub(crate) use launch::{Peaks, remarks};
pub(crate) use line::cause;
