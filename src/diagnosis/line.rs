//! What is wasteful about an instruction.

use warpreel_formats::results::ProfileLine;
use warpreel_formats::trace::WARP_SIZE;
use warpreel_timing::SEGMENT_BYTES;

/// The waste in the costliest of these instructions that has any.
pub(crate) fn cause(lines: &[&ProfileLine]) -> Option<String> {
    let slots = |line: &ProfileLine| line.statistics.issue_slots().map(|(_, slots)| slots).sum::<f64>();
    let causes = lines.iter().filter_map(|line| Some((slots(line), waste(line)?)));
    causes.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, cause)| cause).or_else(|| divergence(lines))
}

/// The opcode and its modifiers.
fn mnemonic(text: &str) -> Vec<&str> {
    text.split_whitespace().find(|word| !word.starts_with('@')).unwrap_or_default().split('.').collect()
}

/// What each lane moves.
fn bytes(mnemonic: &[&str]) -> f64 {
    let number = |prefixes: &[char]| {
        mnemonic.iter().rev().find_map(|word| word.strip_prefix(prefixes)?.parse::<f64>().ok())
    };
    number(&['v']).unwrap_or(1.0) * number(&['b', 'f', 's', 'u']).unwrap_or(32.0) / 8.0
}

fn waste(line: &ProfileLine) -> Option<String> {
    let runs = line.warp_instructions.max(1) as f64;
    let each = |name| line.statistics.count(name).unwrap_or(0) as f64 / runs;
    let mnemonic = mnemonic(&line.text);
    let access = match mnemonic[0] {
        "ld" | "ldu" => "load",
        "st" => "store",
        "atom" | "red" => "atomic",
        _ => "access",
    };
    // With no conflict and in order, a warp moves a segment's bytes in each pass or transaction.
    let least =
        (line.thread_instructions as f64 / runs * bytes(&mnemonic) / SEGMENT_BYTES as f64).ceil().max(1.0);
    let (ways, transactions) = (1.0 + each("shared.conflicts") / least, each("coalescer.transactions"));
    if ways >= 1.5 {
        Some(format!("a {ways:.0}-way bank conflict"))
    } else if mnemonic.contains(&"local") {
        Some(format!("a {access} of local memory, which is as far as global"))
    } else if transactions > 0.0 && access == "access" && !["cp", "wmma", "prefetch"].contains(&mnemonic[0]) {
        Some("register spills".to_owned())
    } else {
        // Past the L1, even a perfect access is cut into sectors.
        let pieces = if each("l1.accesses") > 0.0 { 2.0 } else { 5.0 };
        (transactions > pieces * least && access != "access")
            .then(|| format!("{transactions:.0} transactions for one {access}"))
    }
}

fn divergence(lines: &[&ProfileLine]) -> Option<String> {
    // A guard that fails is no divergence.
    let unguarded = || lines.iter().filter(|line| !line.text.starts_with('@'));
    let lanes = unguarded().map(|line| line.thread_instructions as f64).sum::<f64>()
        / unguarded().map(|line| line.warp_instructions as f64).sum::<f64>();
    (lanes < WARP_SIZE as f64 / 2.0).then(|| format!("only {lanes:.0} of {WARP_SIZE} lanes active"))
}

#[cfg(test)]
mod tests {
    use warpreel_formats::results::{Statistic, Statistics};

    use super::*;

    /// The cause of an instruction that ran ten times with these lanes and counts.
    fn cause_of(text: &str, lanes: u64, [conflicts, transactions]: [u64; 2]) -> Option<String> {
        let names = ["shared.conflicts", "coalescer.transactions", "l1.accesses"].map(String::from);
        let counts = [conflicts, transactions, transactions].map(|count| Statistic::Count(10 * count));
        let statistics = Statistics::new(names.into(), counts);
        let (text, thread_instructions) = (text.into(), 10 * lanes);
        cause(&[&ProfileLine {
            text,
            warp_instructions: 10,
            thread_instructions,
            statistics,
            ..Default::default()
        }])
    }

    #[test]
    fn waste_is_named_by_its_size() {
        for (text, lanes, counts, words) in [
            ("ld.shared.f32 %f1, [%r1]", 32, [31, 0], "a 32-way bank conflict"),
            ("ld.shared.v4.f32 {%f1}, [%r1]", 32, [4, 0], "a 2-way bank conflict"),
            ("@%p1 st.global.u32 [%rd1], %r1", 32, [0, 32], "32 transactions for one store"),
            ("add.s32 %r1, %r1, 1", 3, [0, 0], "only 3 of 32 lanes active"),
        ] {
            assert_eq!(cause_of(text, lanes, counts).as_deref(), Some(words));
        }
    }

    #[test]
    fn what_its_width_or_guard_explains_is_no_waste() {
        assert_eq!(cause_of("ld.global.v4.f32 {%f1}, [%rd1]", 32, [0, 4]), None);
        assert_eq!(cause_of("ld.global.f32 %f1, [%rd1+4]", 32, [0, 2]), None);
        assert_eq!(cause_of("@%p1 bra $L1", 0, [0, 0]), None);
    }
}
