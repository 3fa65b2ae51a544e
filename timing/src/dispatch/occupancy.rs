//! How many blocks of a launch fit on an SM, and what allows no more.

use warpreel_formats::config::Config;
use warpreel_formats::trace::{CachePreference, Kernel, Launch, WARP_SIZE};

use crate::compat::CompatConfig;
use crate::sm::keys::{SharedConfig, SmConfig};

/// A thread's registers are allocated in multiples of this.
const REGISTER_GRAIN: u64 = 4;

/// What GPGPU-Sim leaves of shared memory when a program states a cache preference.
const SHRUNK_SHARED: u32 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Occupancy {
    pub(crate) blocks: u32,
    pub(crate) limit: &'static str,
    /// Whether a block fits only with `sm.fallback_registers`.
    pub(crate) spills: bool,
}

/// Something that an SM has so much of, and a block needs so much of.
struct Resource {
    name: &'static str,
    unit: &'static str,
    key: &'static str,
    has: u32,
    needs: u64,
}

fn block_registers(launch: &Launch, per_thread: u32) -> u64 {
    launch.warps_per_block() * WARP_SIZE as u64 * u64::from(per_thread).next_multiple_of(REGISTER_GRAIN)
}

fn resources(config: &Config, kernel: &Kernel, launch: &Launch, registers: u64) -> [Resource; 4] {
    let (sm, compat) = (SmConfig::of(config), CompatConfig::of(config));
    let threads = launch.warps_per_block() * WARP_SIZE as u64;
    let dynamic = if compat.ignore_dynamic_shared { 0 } else { launch.dynamic_shared_bytes };
    let shared = u64::from(kernel.static_shared_bytes) + u64::from(dynamic);
    let prefers = matches!(launch.cache_preference, CachePreference::Shared | CachePreference::L1);
    let (shared_key, shared_size) = if prefers && compat.preference_shrinks_shared {
        ("compat.preference_shrinks_shared", SHRUNK_SHARED)
    } else {
        ("shared.size", SharedConfig::of(config).size)
    };
    [
        Resource {
            name: "threads",
            unit: "threads",
            key: "sm.max_threads",
            has: sm.max_threads,
            needs: threads,
        },
        Resource {
            name: "registers",
            unit: "registers",
            key: "sm.registers",
            has: sm.registers,
            needs: registers,
        },
        Resource {
            name: "shared memory",
            unit: "bytes of shared memory",
            key: shared_key,
            has: shared_size,
            needs: shared,
        },
        Resource {
            name: "block slots",
            unit: "block slots",
            key: "sm.max_blocks",
            has: sm.max_blocks,
            needs: 1,
        },
    ]
}

/// The error says which resource is short.
pub(crate) fn occupancy(config: &Config, kernel: &Kernel, launch: &Launch) -> Result<Occupancy, String> {
    let fit = |resource: &Resource| u64::from(resource.has).checked_div(resource.needs).unwrap_or(u64::MAX);
    let [compiled, fallback] = [kernel.registers_per_thread, SmConfig::of(config).fallback_registers]
        .map(|count| block_registers(launch, count));
    let spills = (fallback..compiled).contains(&SmConfig::of(config).registers.into());
    let [first, others @ ..] = resources(config, kernel, launch, if spills { fallback } else { compiled });
    let scarcest =
        others.into_iter().fold(first, |least, next| if fit(&next) < fit(&least) { next } else { least });
    let (blocks, grid, sms) = (fit(&scarcest), launch.grid.count(), u64::from(SmConfig::of(config).count));
    let Resource { name, unit, key, has, needs } = scarcest;
    if blocks == 0 {
        return Err(format!("a block needs {needs} {unit}, and `{key}` gives an SM {has}"));
    }
    if launch.cooperative && grid > blocks * sms {
        return Err(format!(
            "it is cooperative, so its {grid} blocks must be resident at once, and {name} allow {blocks} on each of \
             {sms} SMs; raise `sm.count` or `{key}`, or record it on this design"
        ));
    }
    // A grid that cannot fill the machine is spread evenly.
    let spread = grid.div_ceil(sms).max(1);
    Ok(if spread < blocks {
        Occupancy { blocks: spread as u32, limit: "grid", spills }
    } else {
        Occupancy { blocks: blocks as u32, limit: name, spills }
    })
}

#[cfg(test)]
mod tests {
    use warpreel_formats::trace::Dim3;

    use super::*;

    fn launch(blocks: u32, threads: u32) -> Launch {
        Launch { grid: Dim3([blocks, 1, 1]), block: Dim3([threads, 1, 1]), ..Launch::default() }
    }

    fn kernel(registers_per_thread: u32, static_shared_bytes: u32) -> Kernel {
        Kernel { registers_per_thread, static_shared_bytes, ..Kernel::default() }
    }

    fn fits(config: &Config, kernel: &Kernel, launch: &Launch) -> (u32, &'static str) {
        occupancy(config, kernel, launch).map(|fit| (fit.blocks, fit.limit)).unwrap()
    }

    #[test]
    fn the_scarcest_resource_limits_occupancy() {
        let config = Config::default();
        assert_eq!(fits(&config, &kernel(8, 0), &launch(1000, 64)), (8, "block slots"));
        assert_eq!(fits(&config, &kernel(8, 0), &launch(1000, 257)), (5, "threads"));
        assert_eq!(fits(&config, &kernel(21, 0), &launch(1000, 256)), (5, "registers"));
        assert_eq!(fits(&config, &kernel(8, 16385), &launch(1000, 64)), (2, "shared memory"));
        assert_eq!(fits(&config, &kernel(8, 0), &launch(31, 64)), (3, "grid"));
    }

    #[test]
    fn a_kernel_is_compiled_down_only_if_a_block_would_not_fit() {
        let fit = |threads| occupancy(&Config::default(), &kernel(88, 0), &launch(1000, threads)).unwrap();
        assert_eq!([128, 512].map(fit).map(|fit| (fit.blocks, fit.spills)), [(2, false), (1, true)]);
    }

    #[test]
    fn compat_ignores_dynamic_shared_memory_and_shrinks_it_on_a_preference() {
        let mut config = Config::default();
        let dynamic = Launch { dynamic_shared_bytes: 40_000, ..launch(1000, 64) };
        let preferring = Launch { cache_preference: CachePreference::Shared, ..launch(1000, 64) };
        let blocks =
            |config: &Config| [&dynamic, &preferring].map(|launch| fits(config, &kernel(8, 6000), launch).0);
        assert_eq!(blocks(&config), [1, 8]);
        let compat = CompatConfig::edit(&mut config);
        (compat.ignore_dynamic_shared, compat.preference_shrinks_shared) = (true, true);
        assert_eq!(blocks(&config), [8, 2]);
    }

    #[test]
    fn a_launch_that_cannot_fit_names_the_short_resource() {
        let refusal = |kernel, launch| occupancy(&Config::default(), &kernel, &launch).unwrap_err();
        assert_eq!(
            refusal(kernel(33, 0), launch(1, 1024)),
            "a block needs 36864 registers, and `sm.registers` gives an SM 32768"
        );
        let cooperative = Launch { cooperative: true, ..launch(91, 256) };
        assert!(
            refusal(kernel(8, 0), cooperative)
                .contains("91 blocks must be resident at once, and threads allow 6")
        );
    }
}
