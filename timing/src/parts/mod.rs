//! Hardware that more than one of the SMs, the fabric and the memory side are built from.

pub(crate) mod credit;
pub(crate) mod packet;
mod port;
pub(crate) mod wheel;

pub(crate) use port::Port;
