//! Says what an SM's warps and queues wait for.

use super::units::UnitClass;
use super::warp::Wait;
use super::{Sm, WarpSlot};

impl Sm {
    /// A line for each group of warps with the same wait, and for each queue that holds something.
    pub fn diagnose(&self) -> String {
        let mut groups: Vec<(String, Vec<String>)> = Vec::new();
        for slot in self.state.warps.resident.iter() {
            let wait = format!("of block {}: {}", self.state.block_of(slot).number, self.describe_warp(slot));
            match groups.iter_mut().find(|(other, _)| *other == wait) {
                Some((_, warps)) => warps.push(slot.0.to_string()),
                None => groups.push((wait, vec![slot.0.to_string()])),
            }
        }
        let plural = |count| if count == 1 { "" } else { "s" };
        let mut lines: Vec<_> = groups
            .iter()
            .map(|(wait, warps)| format!("warp{} {} {wait}", plural(warps.len()), warps.join(", ")))
            .collect();
        for class in self.operands.occupied().iter() {
            let [issued, collecting, ready] = self.operands.path(class).occupancy();
            let name = class.name();
            lines.push(format!("the {name} path has {issued} in its issue latch, {collecting} in its collector and {ready} ready"));
        }
        lines.extend(self.lsu.describe());
        for orders in self.state.mechanisms.orders().filter(|orders| orders.kept > 0) {
            lines.push(format!(
                "the mechanism `{}` keeps {} L1 requests",
                orders.description.name, orders.kept
            ));
        }
        lines.iter().map(|line| format!("SM {}: {line}\n", self.state.sm)).collect()
    }

    fn describe_warp(&self, slot: WarpSlot) -> String {
        let (warps, kernel) = (&self.state.warps, &self.state.code.kernel);
        let warp = &warps[slot];
        let place = |index: u32| {
            let instruction = &kernel.instructions[index as usize];
            format!("`{}` (PTX line {})", instruction.text.escape_debug(), instruction.ptx_line)
        };
        if warps.blocked.contains(slot) {
            let awaited = match warp.wait {
                Wait::Atomic => "its atomic".to_owned(),
                Wait::Barrier(barrier) => format!("barrier {barrier}"),
                Wait::Fence => "its fence".to_owned(),
                Wait::Copies(_) => "its asynchronous copies".to_owned(),
                Wait::LaunchCall(_, until) => format!("its launch call, until cycle {until},"),
                Wait::Children => "its child kernels".to_owned(),
            };
            return format!("waiting for {awaited} at {}", place(warp.blocked_at));
        }
        if !warps.running.contains(slot) {
            return format!("exited, with {} instructions in flight", warp.in_flight);
        }
        let reason = if let Some((orders, _)) = self.state.mechanisms.holder(slot, warps.loading) {
            format!("held by the mechanism `{}`", orders.description.name)
        } else if warps.awaiting_memory.contains(slot) {
            "waiting for data from memory".to_owned()
        } else if warps.hazard.contains(slot) {
            "waiting for an earlier result".to_owned()
        } else if !warps.buffered.contains(slot) {
            "waiting for its instructions to be fetched".to_owned()
        } else if let Some(class) = self.full_latch(slot) {
            format!("waiting for the {} issue latch", class.name())
        } else {
            "ready, but not chosen by the warp scheduler".to_owned()
        };
        format!("{reason} at {}", place(warp.instruction))
    }

    fn full_latch(&self, slot: WarpSlot) -> Option<UnitClass> {
        self.operands.full().iter().find(|&class| self.state.warps.wanting[class as usize].contains(slot))
    }
}
