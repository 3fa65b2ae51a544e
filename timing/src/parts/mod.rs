//! Hardware that the SMs, the fabric and the memory side are built from.

pub mod cache;
pub(crate) mod coalescer;
pub(crate) mod credit;
pub(crate) mod delay;
pub(crate) mod packet;
mod port;
pub(crate) mod ring;
pub(crate) mod shared_banks;
pub(crate) mod wheel;

pub(crate) use port::Port;
