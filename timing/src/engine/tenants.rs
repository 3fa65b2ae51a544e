//! What the dispatcher knows of one SM: the launches on it, and what their blocks have taken.

use warpreel_formats::occupancy::Resource;

use crate::dispatch::occupancy::Demands;
use crate::message::LaunchSlot;

/// A launch that an SM has been readied for.
#[derive(Clone, Copy)]
pub(super) struct Tenant {
    pub(super) launch: u64,
    pub(super) slot: LaunchSlot,
    pub(super) depth: u64,
    pub(super) blocks: u32,
    pub(super) demands: Demands,
}

#[derive(Default)]
pub(super) struct Tenants(Vec<Tenant>);

impl Tenants {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Tenant> {
        self.0.iter()
    }

    pub(super) fn get(&self, launch: u64) -> Option<&Tenant> {
        self.iter().find(|tenant| tenant.launch == launch)
    }

    pub(super) fn in_slot(&mut self, slot: LaunchSlot) -> &mut Tenant {
        self.0.iter_mut().find(|tenant| tenant.slot == slot).expect("only a tenant has blocks on an SM")
    }

    pub(super) fn add(&mut self, tenant: Tenant) {
        self.0.push(tenant);
    }

    pub(super) fn remove(&mut self, launch: u64) {
        self.0.retain(|tenant| tenant.launch != launch);
    }

    pub(super) fn blocks(&self) -> u32 {
        self.iter().map(|tenant| tenant.blocks).sum()
    }

    /// The depth of the launch with the fewest ancestors.
    pub(super) fn least_depth(&self) -> Option<u64> {
        self.iter().map(|tenant| tenant.depth).min()
    }

    /// How many more blocks of a launch fit, of which an SM holds at most `limit`.
    pub(super) fn room(&self, launch: u64, demands: &Demands, limit: u32) -> u32 {
        let own = limit.saturating_sub(self.get(launch).map_or(0, |tenant| tenant.blocks));
        if self.iter().all(|tenant| tenant.launch == launch) {
            return own;
        }
        // The split of L1 and shared memory changes only on an empty SM.
        let split = |demands: &Demands| demands[Resource::SharedMemory as usize].has;
        if self.iter().any(|tenant| tenant.blocks > 0 && split(&tenant.demands) != split(demands)) {
            return 0;
        }
        let fitting = demands.iter().enumerate().filter_map(|(resource, demand)| {
            let taken: u64 = self.iter().map(|it| u64::from(it.blocks) * it.demands[resource].needs).sum();
            demand.has.saturating_sub(taken).checked_div(demand.needs)
        });
        fitting.fold(u64::from(own), u64::min) as u32
    }
}
