//! Pieces of `dram.interleave` bytes go to the channels in turn.

use warpreel_formats::config::Config;

use super::{AddressMap, ChannelAddress};
use crate::Plugin;
use crate::memory::dram::keys::DramConfig;

pub(super) const PLUGIN: Plugin<dyn AddressMap> = Plugin::<dyn AddressMap>::new(
    "interleaved",
    "Pieces of `dram.interleave` bytes go to the channels in turn.",
    |config| Box::new(Interleaved::new(config)),
);

pub(super) struct Interleaved {
    pub(super) shift: u32,
    pub(super) channels: u64,
}

impl Interleaved {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            shift: DramConfig::of(config).interleave.ilog2(),
            channels: DramConfig::of(config).channels.into(),
        }
    }
}

impl AddressMap for Interleaved {
    fn locate(&self, address: u64) -> ChannelAddress {
        let (piece, byte) = (address >> self.shift, address & ((1 << self.shift) - 1));
        ChannelAddress {
            channel: (piece % self.channels) as usize,
            offset: (piece / self.channels) << self.shift | byte,
        }
    }
}
