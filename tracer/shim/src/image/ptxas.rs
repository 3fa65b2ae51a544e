//! Asks NVIDIA's assembler what it would give kernels that come with no machine code.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};

use warpreel_formats::trace::Spills;

use super::{Unit, Usage};

/// The oldest architecture that the assemblers of both CUDA 12 and 13 know.
const COMMON_CAPABILITY: u32 = 75;

/// The usage of some kernels of a unit, by name. It is empty if `ptxas` refuses them.
pub(crate) fn usages(ptxas: &Path, unit: &Unit, capability: u32, kernels: &[&str]) -> HashMap<String, Usage> {
    let assemble = |architecture: &str| {
        let folder = tempfile::tempdir().ok()?;
        std::fs::write(folder.path().join("unit.ptx"), &unit.text).ok()?;
        // The names can be longer than a command line.
        std::fs::write(folder.path().join("options"), format!("-e {}\n", kernels.join(","))).ok()?;
        let mut command = Command::new(std::path::absolute(ptxas).ok()?);
        command.args(["-v", "-arch", architecture, "-optf", "options", "-o", "unit.cubin", "unit.ptx"]);
        command.args(unit.max_registers.map(|most| format!("-maxrregcount={most}")));
        let output =
            command.current_dir(folder.path()).env_remove("LD_PRELOAD").stdin(Stdio::null()).output().ok()?;
        let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        output.status.success().then(|| read_log(&log))
    };
    let own = format!("sm_{capability}");
    let target =
        unit.text.split(['\n', ',', ' ', '\t', '\r']).find(|word| word.starts_with(&own)).unwrap_or(&own);
    let common = || (capability < COMMON_CAPABILITY).then(|| assemble(&format!("sm_{COMMON_CAPABILITY}")))?;
    assemble(target).or_else(common).unwrap_or_default()
}

/// Reads what `ptxas -v` prints. A kernel's own lines come before those of the functions that it calls.
fn read_log(log: &str) -> HashMap<String, Usage> {
    let of_kernel = |text: &str| {
        let before = |words: &str| text.split_once(words)?.0.rsplit(' ').next()?.parse().ok();
        let spills = Spills {
            stack_bytes: before(" bytes stack frame").unwrap_or(0),
            store_bytes: before(" bytes spill stores").unwrap_or(0),
            load_bytes: before(" bytes spill loads").unwrap_or(0),
        };
        Some((text.split_once('\'')?.0.to_owned(), Usage { registers: before(" registers")?, spills }))
    };
    log.split("Compiling entry function '").skip(1).filter_map(of_kernel).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_gives_each_kernels_registers_and_spills() {
        let log = "ptxas info    : Compiling entry function 'tight' for 'sm_80'
    408 bytes stack frame, 752 bytes spill stores, 760 bytes spill loads
ptxas info    : Used 32 registers, used 0 barriers
ptxas info    : Compiling entry function 'roomy' for 'sm_80'
ptxas info    : Used 106 registers";
        let spills = Spills { stack_bytes: 408, store_bytes: 752, load_bytes: 760 };
        let usages = read_log(log);
        assert_eq!(usages["tight"], Usage { registers: 32, spills });
        assert_eq!(usages["roomy"], Usage { registers: 106, spills: Spills::default() });
    }
}
