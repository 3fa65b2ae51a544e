//! The keys that make the model behave as GPGPU-Sim does where no GPU does.

use warpreel_formats::config::section;

section! {
    /// GPGPU-Sim's bugs. An imported config turns them on, so that its cycles can be reproduced.
    pub struct CompatConfig in "compat" {
        /// Dynamic shared memory does not limit occupancy.
        ignore_dynamic_shared: bool = false;
        /// Asking for either cache preference cuts shared memory to 16 KiB and leaves the L1 as it is.
        preference_shrinks_shared: bool = false;
        /// A vector access touches only the first element of each lane.
        vector_first_element: bool = false;
        /// Shared memory serves all lanes of a wide access at once, and not in halves or quarters of the warp.
        wide_shared_at_once: bool = false;
        /// Volatile, strong and `.cv` loads hit in the L1, every load allocates there, and what goes past it leaves its line.
        incoherent_l1: bool = false;
        /// A fence of any scope empties the L1, and an acquire or a release brings no fence with it.
        fences_ignore_scope: bool = false;
        /// The L1 is emptied whenever its SM has no block, and emptying it drops dirty lines.
        idle_sm_drops_l1: bool = false;
        /// Register spills cost nothing.
        ignore_spills: bool = false;
        /// Launches that run at once have the same local memory.
        launches_share_local_memory: bool = false;
        /// Half precision costs what integers do, every matrix type what fp16 does, and an fp64 root what an fp32 one does.
        coarse_operation_times: bool = false;
        /// A store of the upper half of a line lands on the next line in the L2.
        upper_half_store_shift: bool = false;
        /// The L2 keeps only one sector of a constant line that it fetches.
        constant_line_refetch: bool = false;
        /// Each sector that the L2 misses takes a DRAM burst of its own, however many sectors a burst holds.
        burst_per_sector: bool = false;
        /// DRAM needs no refresh, and takes any number of activates in `dram.timing.faw`.
        no_refresh: bool = false;
        /// Kernels find mapped and managed memory in DRAM.
        host_memory_in_dram: bool = false;
        /// Memsets, symbol copies and copies within the device pass the L2 by, and no copy delays a kernel.
        copies_bypass_memory: bool = false;
        /// Emptying the L2 drops its dirty lines.
        flush_drops_dirty_lines: bool = false;
        /// Write-backs that DRAM serves after their launch has ended count for the next.
        next_launch_pays_write_backs: bool = false;
        /// An SM runs one launch at a time, and streams have no priorities.
        one_launch_per_sm: bool = false;
    }
}
