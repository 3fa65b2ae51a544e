//! Messages as packets: their times, and their lengths in flits.

use crate::Cycle;
use crate::message::{Reply, Request, SECTOR_BYTES, sector_count};

/// Bytes in every packet besides its data.
const HEADER_BYTES: u64 = 8;

/// A message and the core cycle in which it was sent or arrives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Timed<T> {
    pub(crate) at: Cycle,
    pub(crate) item: T,
}

/// The length of a packet in flits, by the mask of the sectors that it carries.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flits([u8; 16]);

impl Flits {
    pub(crate) fn new(flit_bytes: u64) -> Self {
        Self(std::array::from_fn(|sectors| packet_bytes(sectors as u8).div_ceil(flit_bytes) as u8))
    }

    #[inline]
    pub(crate) fn of_request(&self, request: &Request) -> u32 {
        self.0[usize::from(request.carried() & 15)].into()
    }

    #[inline]
    pub(crate) fn of_reply(&self, reply: &Reply) -> u32 {
        self.0[usize::from(reply.carried() & 15)].into()
    }
}

/// The size of a packet that carries these sectors.
pub(crate) fn packet_bytes(sectors: u8) -> u64 {
    HEADER_BYTES + u64::from(sector_count(sectors)) * SECTOR_BYTES
}
