//! Maps the clocks, the memory partitions and the DRAM.

use super::Import;
use super::options::Given;
use crate::memory::dram::keys::DramConfig;
use warpreel_formats::config::ConfigError;

/// Stands for a queue without a limit: more than all SMs of a Fermi GPU can have in flight at one channel.
const UNLIMITED_QUEUE: u64 = 4096;
const DEFAULT_RETURN_QUEUE: u64 = 1024;

/// The names in `-gpgpu_dram_timing_opt`, in the order that values without names take.
const TIMINGS: [&str; 14] =
    ["nbk", "CCD", "RRD", "RCD", "RAS", "RP", "RC", "CL", "WL", "CDLR", "WR", "nbkgrp", "CCDL", "RTPL"];
/// The last three may be left out.
const TIMING_DEFAULTS: [(&str, u64); 3] = [("nbkgrp", 1), ("CCDL", 0), ("RTPL", 0)];

pub(super) fn map(import: &mut Import) -> Result<(), ConfigError> {
    let clocks = import.take("-gpgpu_clock_domains", "500.0:2000.0:2000.0:2000.0");
    let megahertz: Vec<_> = clocks.value.split(':').collect();
    if megahertz.len() != 4 {
        return Err(clocks.error("expected the MHz of core, crossbar, L2 and DRAM, joined by `:`"));
    }
    for (domain, megahertz) in ["core", "crossbar", "l2", "dram"].iter().zip(megahertz) {
        import.set(&clocks, &format!("clock.{domain}"), format!("{megahertz}MHz"))?;
    }
    let older_name = import.take("-rop_latency", "85");
    import.numbers(&[
        ("-gpgpu_n_mem", "8", "dram.channels"),
        ("-gpgpu_n_sub_partition_per_mchannel", "1", "l2.slices_per_channel"),
        ("-gpgpu_l2_rop_latency", &older_name.value, "l2.latency"),
        ("-dram_latency", "30", "dram.latency"),
        ("-gpgpu_dram_burst_length", "4", "dram.burst_length"),
        ("-dram_data_command_freq_ratio", "2", "dram.data_rate"),
    ])?;
    import.flags(&[("-gpgpu_perf_sim_memcpy", if import.version_3 { "0" } else { "1" }, "copy.fills_l2")])?;
    let (chips, width) =
        (import.take("-gpgpu_n_mem_per_ctrlr", "1"), import.take("-gpgpu_dram_buswidth", "4"));
    import.number(&width, "dram.bus_width", chips.number()? * width.number()?)?;
    import.pick("-gpgpu_dram_scheduler", "1", "dram.scheduler", &["fifo", "fr-fcfs"])?;
    import.pick(
        "-gpgpu_memory_partition_indexing",
        "0",
        "dram.address_map",
        &["interleaved", "xor", "polynomial"],
    )?;
    import.pick("-dram_bnk_indexing_policy", "0", "dram.bank_hash", &["none", "xor", "polynomial"])?;
    import.pick("-dram_bnkgrp_indexing_policy", "0", "dram.bank_group_bits", &["high", "low"])?;
    queues(import)?;
    timings(import)?;
    address_bits(import)
}

fn queues(import: &mut Import) -> Result<(), ConfigError> {
    let given = import.take("-gpgpu_dram_partition_queues", "8:8:8:8");
    for (queue, entries) in ["input", "to_dram", "from_dram", "reply"].iter().zip(given.list(':', &[4])?) {
        import.number(&given, &format!("l2.{queue}_queue"), entries)?;
    }
    for (option, key, if_zero) in [
        ("-gpgpu_frfcfs_dram_sched_queue_size", "dram.queue", UNLIMITED_QUEUE),
        ("-gpgpu_dram_return_queue_size", "dram.return_queue", DEFAULT_RETURN_QUEUE),
    ] {
        let given = import.take(option, "0");
        import.number(
            &given,
            key,
            Some(given.number()?).filter(|&entries| entries > 0).unwrap_or(if_zero),
        )?;
    }
    Ok(())
}

fn timings(import: &mut Import) -> Result<(), ConfigError> {
    let given = import.take("-gpgpu_dram_timing_opt", "4:2:8:12:21:13:34:9:4:5:13:1:0:0");
    let mut values = TIMING_DEFAULTS.to_vec();
    for (position, part) in given.value.split(':').enumerate() {
        let (name, number) = part.split_once('=').unwrap_or((TIMINGS.get(position).unwrap_or(&part), part));
        if !TIMINGS.contains(&name) {
            return Err(given.error(format!("`{name}` is not one of {}", TIMINGS.join(", "))));
        }
        values.push((name, given.number_in(number)?));
    }
    for name in TIMINGS {
        let &(_, value) = values
            .iter()
            .rfind(|(known, _)| *known == name)
            .ok_or_else(|| given.error(format!("`{name}` is missing")))?;
        let key = match name {
            "nbk" => "dram.banks".to_owned(),
            "nbkgrp" => "dram.bank_groups".to_owned(),
            _ => format!("dram.timing.{}", name.to_lowercase()),
        };
        import.number(&given, &key, value)?;
    }
    Ok(())
}

fn address_bits(import: &mut Import) -> Result<(), ConfigError> {
    let (given, preset) =
        (import.take("-gpgpu_mem_addr_mapping", ""), import.take("-gpgpu_mem_address_mask", "0"));
    if given.is_default() {
        import.not_modelled(&preset, "addresses map as on the GTX 480; give `-gpgpu_mem_addr_mapping`");
        return Ok(());
    }
    let (channel_bit, letters) =
        match given.value.strip_prefix("dramid@").and_then(|rest| rest.split_once(';')) {
            Some((bit, letters)) => (given.number_in(bit)?, letters.to_uppercase()),
            None => channel_letters(import, &given),
        };
    import.number(&given, "dram.interleave", 1 << channel_bit.min(63))?;
    import.set(&given, "dram.address_bits", letters.replace(['|', ' '], ".").trim_start_matches(['0', '.']))
}

/// Adjacent `D` letters take the channel from the same bits as `dramid@` does.
fn channel_letters(import: &mut Import, given: &Given) -> (u64, String) {
    let letters = given.value.to_uppercase().replace(['.', '|'], "");
    let span = letters.trim_matches(|letter| letter != 'D');
    if span.chars().any(|letter| letter != 'D')
        || 1 << span.len().min(63) != u64::from(DramConfig::of(&import.loaded.config).channels)
    {
        import.not_modelled(
            given,
            "the channel is the address above the lowest `D`, modulo the number of channels",
        );
    }
    (letters.chars().rev().take_while(|&letter| letter != 'D').count() as u64, letters.replace('D', ""))
}
