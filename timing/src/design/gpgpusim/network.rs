//! Maps the interconnect: the file that `-inter_config_file` names, or the built-in crossbar.

use std::path::Path;

use super::Import;
use super::options::Options;
use warpreel_formats::config::{ConfigError, Source, suggest};

/// Keys that we model at one value: the key, its default, that value, and what holds otherwise.
const FIXED: &[(&str, &str, &str, &str)] = &[
    ("topology", "torus", "fly", "the network is one crossbar"),
    ("n", "2", "1", "the network is one crossbar"),
    ("subnets", "1", "2", "requests and replies have a crossbar each"),
    ("num_vcs", "16", "1", "each input has one queue; see `crossbar.input_queues`"),
    ("vc_allocator", "islip", "islip", "each output grants its inputs in turn"),
    ("sw_allocator", "islip", "islip", "each output grants its inputs in turn"),
    ("routing_delay", "1", "0", "the delay through the crossbar is `crossbar.latency`"),
    ("credit_delay", "0", "0", "the delay of credits is `crossbar.credit_delay`"),
    ("vc_alloc_delay", "1", "1", "the delay through the crossbar is `crossbar.latency`"),
    ("sw_alloc_delay", "1", "1", "the delay through the crossbar is `crossbar.latency`"),
    ("wait_for_tail_credit", "0", "0", "a packet follows the one before at once"),
    ("use_map", "1", "0", "every port is as far from the others"),
    ("read_request_subnet", "0", "0", "requests and replies have a crossbar each"),
    ("write_request_subnet", "0", "0", "requests and replies have a crossbar each"),
    ("read_reply_subnet", "1", "1", "requests and replies have a crossbar each"),
    ("write_reply_subnet", "1", "1", "requests and replies have a crossbar each"),
];

/// Keys for synthetic traffic, keys that follow from the machine's size, and keys that matter only
/// with several queues at an input, which is reported on its own.
const IRRELEVANT: &[&str] = &[
    "k",
    "network_count",
    "routing_function",
    "traffic",
    "packet_size",
    "packet_size_rate",
    "sim_type",
    "injection_rate",
    "alloc_iters",
    "input_speedup",
    "output_speedup",
    "read_request_begin_vc",
    "read_request_end_vc",
    "write_request_begin_vc",
    "write_request_end_vc",
    "read_reply_begin_vc",
    "read_reply_end_vc",
    "write_reply_begin_vc",
    "write_reply_end_vc",
];

const DEFAULT_SEND_FLITS: u64 = 9;

pub(super) fn map(import: &mut Import, folder: &Path) -> Result<(), ConfigError> {
    import.numbers(&[("-gpgpu_n_cluster_ejection_buffer_size", "8", "crossbar.sm_buffer")])?;
    let (mode, file) = (import.take("-network_mode", "1"), import.take("-inter_config_file", ""));
    if mode.number()? != 1 {
        import.not_modelled(
            &mode,
            "the network is a crossbar with a fixed delay, in which a packet takes a cycle for each flit",
        );
        return import.numbers(&[
            ("-icnt_flit_size", "32", "crossbar.flit_size"),
            ("-icnt_in_buffer_limit", "64", "crossbar.input_buffer"),
            ("-icnt_out_buffer_limit", "64", "crossbar.output_buffer"),
        ]);
    }
    if file.value.is_empty() {
        return Err(file.error("name the network's file, as GPGPU-Sim requires"));
    }
    let source = Source::read(&folder.join(&file.value))
        .map_err(|error| file.error(format!("{error}; keep it beside this file")))?;
    read_file(import, Options::of_network(&source)?)
}

fn read_file(import: &mut Import, mut keys: Options) -> Result<(), ConfigError> {
    let (flit, input) = (keys.take("flit_size", "32"), keys.take("vc_buf_size", "8"));
    import.number(&flit, "crossbar.flit_size", flit.number()?)?;
    import.number(&input, "crossbar.input_buffer", input.number()?)?;
    let or_if_zero = |number, other| if number == 0 { other } else { number };
    let send = keys.take("input_buffer_size", "0");
    import.number(&send, "crossbar.send_buffer", or_if_zero(send.number()?, DEFAULT_SEND_FLITS))?;
    let (ejection, boundary) =
        (keys.take("ejection_buffer_size", "0"), keys.take("boundary_buffer_size", "16"));
    import.number(
        &ejection,
        "crossbar.output_buffer",
        or_if_zero(ejection.number()?, input.number()?) + boundary.number()?,
    )?;

    let speedup = keys.take("internal_speedup", "1.0");
    let factor: f64 = speedup.value.parse().map_err(|_| speedup.error("expected a number"))?;
    if factor.fract() != 0.0 {
        import.not_modelled(&speedup, "`crossbar.speedup` is a whole number");
    }
    import.number(&speedup, "crossbar.speedup", factor as u64)?;

    for &(key, default, modelled, instead) in FIXED {
        let given = keys.take(key, default);
        if given.value != modelled {
            import.not_modelled(&given, instead);
        }
    }
    for key in IRRELEVANT {
        keys.take(key, "");
    }
    for given in keys.all() {
        import.not_modelled(
            given,
            &format!("this key of the network is ignored{}", suggest(&given.name, &keys.known)),
        );
    }
    Ok(())
}
