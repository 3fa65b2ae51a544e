//! What a block may take of an SM, and how many blocks fit.
//!
//! With no design named, a block may have what goes with the capability, since libraries count on that. Occupancy
//! is always the design's, so that a grid which is sized by it can be replayed there.

use warpreel_formats::occupancy::{BlockShape, Grains, SmCapacity};
use warpreel_formats::recording::Device;

use super::{DEFAULT_SHARED_BYTES, MAX_THREADS_PER_BLOCK, capability, design};

/// The registers of an SM, and the most of a thread, on every GPU since Maxwell.
pub(crate) const REGISTERS: u32 = 64 << 10;
pub(crate) const MAX_REGISTERS_PER_THREAD: u32 = 255;

/// The SM that the program is told of.
pub(crate) fn reported() -> SmCapacity {
    as_reported(design(), capability::current())
}

fn as_reported(design: &Device, capability: u32) -> SmCapacity {
    let (mut sm, grains) = (design.sm, Grains::of(capability));
    if design.registers_follow_capability {
        (sm.registers, sm.fallback_registers) = (REGISTERS, MAX_REGISTERS_PER_THREAD);
        (sm.grains.registers, sm.grains.register_files) = (grains.registers, grains.register_files);
    }
    if design.shared_follows_capability {
        sm.shared_bytes = match capability {
            80 | 87 => 164 << 10,
            90..120 => 228 << 10,
            _ => 100 << 10,
        };
        (sm.grains.shared_bytes, sm.grains.reserved_shared_bytes) =
            (grains.shared_bytes, grains.reserved_shared_bytes);
    }
    // Every program counts on a block of this size.
    sm.shared_bytes = sm.shared_bytes.max(DEFAULT_SHARED_BYTES + sm.grains.reserved_shared_bytes);
    sm
}

/// The most shared memory that a block may ask for.
pub(crate) fn most_shared_bytes() -> u32 {
    reported().shared_bytes_for(1)
}

/// The largest block of a kernel with this many registers.
pub(crate) fn largest_block(registers_per_thread: u32) -> u32 {
    SmCapacity { threads: MAX_THREADS_PER_BLOCK, ..reported() }.largest_block(registers_per_thread)
}

/// How many such blocks an SM holds at once. Libraries divide by this, so one that may be launched counts as fitting.
pub(crate) fn resident_blocks(block: BlockShape) -> u32 {
    let may_launch = block.threads <= largest_block(block.registers_per_thread).into()
        && block.shared_bytes <= most_shared_bytes().into();
    if may_launch { design().sm.fit(block).blocks().max(1) } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_design_a_block_gets_what_goes_with_the_capability() {
        let limits = |design: &Device, capability| {
            let sm = as_reported(design, capability);
            (sm.shared_bytes_for(1) >> 10, sm.largest_block(56))
        };
        let default = Device::default();
        assert_eq!(
            [80, 86, 90].map(|capability| limits(&default, capability)),
            [(163, 1152), (99, 1152), (227, 1152)]
        );
        let named =
            Device { registers_follow_capability: false, shared_follows_capability: false, ..default };
        assert_eq!(limits(&named, 90), (48, 576));
    }
}
