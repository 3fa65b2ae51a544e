//! Arithmetic on one value, with a GPU's results. It gives the same bits on every host: nothing here calls
//! the system's math library.

pub(crate) mod format;
pub(crate) mod half;
pub(crate) mod integer;
pub(crate) mod mode;
pub(crate) mod rounding;
