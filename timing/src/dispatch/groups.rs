//! The groups of SMs, NVIDIA's GPCs, within which the blocks of a cluster run.

use warpreel_formats::config::Config;

use super::keys::LaunchConfig;
use crate::sm::keys::SmConfig;

/// SMs go to the groups in turn.
pub(crate) struct SmGroups {
    sms: u32,
    groups: u32,
}

impl SmGroups {
    pub(crate) fn of(config: &Config) -> Self {
        let sms = SmConfig::of(config).count;
        Self { sms, groups: LaunchConfig::of(config).sm_groups.min(sms) }
    }

    pub(crate) fn count(&self) -> usize {
        self.groups as usize
    }

    pub(crate) fn group_of(&self, sm: usize) -> usize {
        sm % self.count()
    }

    /// The most blocks of one cluster that an SM takes: one, unless the smallest group is smaller than a cluster.
    pub(crate) fn blocks_on_one_sm(&self, cluster_size: u32) -> u32 {
        cluster_size.div_ceil(self.sms / self.groups)
    }

    /// The blocks that are resident at once, in whole clusters, if an SM holds `per_sm`.
    pub(crate) fn capacity(&self, per_sm: u32, cluster_size: u64) -> u64 {
        let blocks =
            (0..self.groups).map(|group| u64::from((self.sms - group).div_ceil(self.groups) * per_sm));
        blocks.map(|blocks| blocks - blocks % cluster_size).sum()
    }
}
