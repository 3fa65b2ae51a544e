//! The keys of launches and their blocks.

use warpreel_formats::config::{Kind, section};

section! {
    /// How kernels and blocks start.
    pub struct LaunchConfig in "launch" {
        /// Which SM takes the next block.
        dispatch: String = "round-robin".into() => Kind::Policy("block dispatcher");
        /// From a host launch to its first block.
        latency: u32 = 0 => Kind::cycles(0, 100_000_000);
        /// Added to a launch's latency for each block of its grid.
        latency_per_block: u32 = 0 => Kind::cycles(0, 100_000);
        /// From a launch on the device to the child's first block.
        child_latency: u32 = 0 => Kind::cycles(0, 100_000_000);
        /// For which a warp is held by a call that launches kernels.
        call_latency: u32 = 20_000 => Kind::cycles(0, 100_000_000);
        /// Added to that for each kernel that the call launches.
        call_latency_per_child: u32 = 1700 => Kind::cycles(0, 1_000_000);
        /// Kernels that can run at once.
        max_concurrent: u32 = 32 => Kind::count(1, 1024);
        /// Groups of SMs (GPCs). The blocks of a cluster run in one.
        sm_groups: u32 = 4 => Kind::count(1, 1024);
    }
}
