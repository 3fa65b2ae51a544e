//! The GPU that programs see. Its size comes from the config, and the rest suits today's programs.

use warpreel_formats::recording::Device;
use warpreel_formats::trace::{CachePreference, Dim3, WARP_SIZE};

use crate::error::{Error, Result};

/// The compute capability that programs are told, as in 80.
pub(crate) const CAPABILITY: u32 = 80;
/// The version of the driver that programs are told.
pub(crate) const DRIVER_VERSION: u32 = 13_000;
pub(crate) const UUID: [u8; 16] = *b"warpreel-gpu-000";
pub(crate) const PCI_BUS_ID: &str = "0000:01:00.0";

/// Device memory. The host provides only the pages that are touched.
pub(crate) const MEMORY_BYTES: u64 = 16 << 30;
pub(crate) const MAX_THREADS_PER_BLOCK: u32 = 1024;
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
/// Shared memory that a block may have without asking.
pub(crate) const DEFAULT_SHARED_BYTES: u32 = 48 << 10;
/// Shared memory that a block may ask for. A trace is for many designs, so this is not the config's.
pub(crate) const MAX_SHARED_BYTES: u32 = 227 << 10;
pub(crate) const MAX_PARAMETER_BYTES: usize = 32764;
pub(crate) const MAX_PITCH: u64 = i32::MAX as u64;
/// The alignment of allocations, and so of textures over them.
pub(crate) const TEXTURE_ALIGNMENT: u64 = 256;
pub(crate) const TEXTURE_PITCH_ALIGNMENT: u64 = 32;
pub(crate) const MAX_LINEAR_TEXELS: u64 = 1 << 28;
/// CUDA's number for shared memory banks of four bytes, the only width.
pub(crate) const BANK_CONFIG: u32 = 1;
/// The least and the greatest priority of a stream.
pub(crate) const STREAM_PRIORITIES: (i32, i32) = (0, -5);

/// The limits that a program can set, by CUDA's numbers. Only the named ones have an effect.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits([u64; 7]);

impl Default for Limits {
    fn default() -> Self {
        // Stack, printf buffer, heap, depth of device waits, pending launches, L2 fetch size, persisting L2.
        Self([1024, 1 << 20, 8 << 20, 2, 2048, 64, 0])
    }
}

impl Limits {
    pub(crate) const STACK_BYTES: u32 = 0;
    pub(crate) const HEAP_BYTES: u32 = 2;
    pub(crate) const SYNC_DEPTH: u32 = 3;

    pub(crate) fn get(&self, id: u32) -> Result<u64> {
        self.0.get(id as usize).copied().ok_or(Error::InvalidValue)
    }

    pub(crate) fn set(&mut self, id: u32, value: u64) -> Result {
        self.0.get_mut(id as usize).map(|limit| *limit = value).ok_or(Error::InvalidValue)
    }
}

/// Attributes up to this one are 0 unless they are listed.
const LAST_ATTRIBUTE: u32 = 147;

/// The attributes whose values come from the config, and their keys there.
const CONFIG_KEYS: [(u32, &str); 5] = [
    (81, "shared.size"),
    (16, "sm.count"),
    (39, "sm.max_threads"),
    (82, "sm.registers"),
    (106, "sm.max_blocks"),
];

/// The attributes that an answer about occupancy depends on.
pub(crate) const OCCUPANCY_ATTRIBUTES: [u32; 4] = [39, 81, 82, 106];

/// The config key that decides an attribute, if one does.
pub(crate) fn config_key(attribute: u32) -> Option<&'static str> {
    CONFIG_KEYS.iter().find(|&&(id, _)| id == attribute).map(|&(_, key)| key)
}

/// The value of a device attribute, by the number that the runtime and the driver share.
pub(crate) fn attribute(device: &Device, id: u32) -> Option<u32> {
    let shared_bytes = device.shared_bytes_per_sm.max(DEFAULT_SHARED_BYTES);
    Some(match id {
        1 => MAX_THREADS_PER_BLOCK,
        2..=4 => MAX_BLOCK[id as usize - 2],
        5..=7 => MAX_GRID[id as usize - 5],
        8 => DEFAULT_SHARED_BYTES,
        9 => 64 << 10, // Constant memory.
        10 => WARP_SIZE as u32,
        11 => MAX_PITCH as u32,
        12 | 82 => device.registers_per_sm, // Per block and per SM.
        13 => device.clock_khz,
        14 | 30 => TEXTURE_ALIGNMENT as u32, // Of textures and of surfaces.
        16 => device.sm_count,
        33 => 1, // PCI bus.
        36 => device.memory_clock_khz,
        37 => device.memory_bus_bits,
        38 => device.l2_bytes,
        39 => device.threads_per_sm,
        40 => 2, // Copy engines.
        51 => TEXTURE_PITCH_ALIGNMENT as u32,
        75 => CAPABILITY / 10,
        76 => CAPABILITY % 10,
        81 | 97 => shared_bytes,        // Per SM, and per block on request.
        87 => 2,                        // Single to double precision rate.
        102 => 1,                       // Virtual memory management.
        108 => device.l2_bytes / 4 * 3, // L2 that may be asked to persist, which is only a hint.
        109 => 128 << 20,               // The largest window of such a hint.
        106 => device.blocks_per_sm,
        126 => 1,              // Memory synchronization domains.
        131 | 134 => u32::MAX, // No NUMA node.
        // Copies overlap kernels, mapped memory, concurrent kernels, unified addresses, stream priorities,
        // an L1 for global and for local memory, managed memory, the host's use of it during kernels,
        // host pointers for registered memory, cooperative launches, registration, and memory pools.
        15 | 19 | 31 | 41 | 78 | 79 | 80 | 83 | 89 | 91 | 95 | 99 | 113 | 115 => 1,
        _ => image_limit(id).or((1..=LAST_ATTRIBUTE).contains(&id).then_some(0))?,
    })
}

/// The attributes that limit the extents of textures and surfaces.
fn image_limit(id: u32) -> Option<u32> {
    Some(match id {
        21 | 22 | 56 | 70 => 1 << 17,           // Widths in one and two dimensions.
        23 | 57 | 71 => 1 << 16,                // Heights.
        24..=26 | 47..=49 | 58..=60 => 1 << 14, // Three dimensions.
        29 | 43 | 62 | 65 => 2048,              // Layers.
        54 | 68 => 2046,                        // Layers of cubemaps.
        27 | 28 | 42 | 45 | 46 | 52 | 53 | 55 | 61 | 63 | 64 | 66 | 67 | 73 | 74 | 77 => 1 << 15, // Other kinds.
        69 => MAX_LINEAR_TEXELS as u32,
        72 => (1 << 21) - TEXTURE_PITCH_ALIGNMENT as u32, // The pitch of a texture over linear memory.
        _ => return None,
    })
}

/// The preference that CUDA has a number for.
pub(crate) fn cache_preference(config: u32) -> Result<CachePreference> {
    use CachePreference::{Equal, L1, None, Shared};
    [None, Shared, L1, Equal].get(config as usize).copied().ok_or(Error::InvalidValue)
}

/// Whether a grid and a block have extents that the device accepts.
pub(crate) fn accepts_shape(grid: Dim3, block: Dim3) -> bool {
    let within = |extent: Dim3, limits: [u32; 3]| {
        extent.0.iter().zip(limits).all(|(size, limit)| (1..=limit).contains(size))
    };
    within(grid, MAX_GRID) && within(block, MAX_BLOCK) && block.count() <= MAX_THREADS_PER_BLOCK.into()
}

/// Registers that a warp takes. Fermi allots them to a thread in fours.
fn registers_per_warp(registers_per_thread: u32) -> u64 {
    u64::from(registers_per_thread.max(1)).next_multiple_of(4) * WARP_SIZE as u64
}

/// The largest block whose registers fit an SM.
pub(crate) fn max_threads_for(device: &Device, registers_per_thread: u32) -> u32 {
    let warps = u64::from(device.registers_per_sm) / registers_per_warp(registers_per_thread);
    (warps * WARP_SIZE as u64).min(MAX_THREADS_PER_BLOCK.into()) as u32
}

/// How many such blocks one SM holds at once.
pub(crate) fn resident_blocks(
    device: &Device,
    threads: u64,
    registers_per_thread: u32,
    shared_bytes: u64,
) -> u32 {
    let warps = threads.max(1).div_ceil(WARP_SIZE as u64);
    let by_threads = u64::from(device.threads_per_sm) / WARP_SIZE as u64 / warps;
    let by_registers = u64::from(device.registers_per_sm) / registers_per_warp(registers_per_thread) / warps;
    let by_shared = u64::from(device.shared_bytes_per_sm).checked_div(shared_bytes).unwrap_or(u64::MAX);
    by_threads.min(by_registers).min(by_shared).min(device.blocks_per_sm.into()) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_resource_can_limit_occupancy() {
        let device = Device::default();
        assert_eq!(resident_blocks(&device, 32, 8, 0), 8);
        assert_eq!(resident_blocks(&device, 481, 8, 0), 3);
        assert_eq!(resident_blocks(&device, 256, 29, 0), 4);
        assert_eq!(resident_blocks(&device, 32, 8, 20_000), 2);
        assert_eq!(resident_blocks(&device, 32, 8, 1 << 20), 0);
        assert_eq!(max_threads_for(&device, 40), 800);
    }

    #[test]
    fn attributes_follow_the_config() {
        let device = Device { sm_count: 7, ..Device::default() };
        assert_eq!((attribute(&device, 16), config_key(16)), (Some(7), Some("sm.count")));
        assert_eq!([0, 1000].map(|id| attribute(&device, id)), [None; 2]);
    }
}
