//! The compute capability that the program is told, which is never older than the PTX that runs.
//!
//! A host picks kernels by it, and a kernel that was compiled for another may have no body. So where the design
//! names none, it rises with the program's PTX until the host has asked for it.

use std::sync::Mutex;

use super::design;
use crate::process::lock;

/// The oldest on which today's libraries run.
const LEAST: u32 = 80;

static CHOSEN: Mutex<Chosen> = Mutex::new(Chosen { capability: LEAST, is_known_to_host: false });

struct Chosen {
    capability: u32,
    is_known_to_host: bool,
}

/// PTX that is newer than the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the program's PTX is for compute_{needed}, but it has been told of a device of capability {}.{}; {}",
    told / 10, told % 10, remedy(*needed)
)]
pub(crate) struct TooOld {
    needed: u32,
    told: u32,
}

fn remedy(needed: u32) -> String {
    match needed {
        90 => "record it with --config h100 or --set device.capability=9.0".into(),
        70 | 75 | 80 | 86 | 89 => {
            format!("record it with --set device.capability={}.{}", needed / 10, needed % 10)
        }
        _ => "build it with PTX for that device or an older one".into(),
    }
}

/// The capability so far, as in 80.
pub(crate) fn current() -> u32 {
    design().capability.unwrap_or_else(|| lock(&CHOSEN).capability)
}

/// The capability, for an answer to the host. It stays as it is from now on.
pub(crate) fn reveal() -> u32 {
    lock(&CHOSEN).is_known_to_host = true;
    current()
}

/// Whether newer PTX can still raise it.
pub(crate) fn can_rise() -> bool {
    design().capability.is_none() && !lock(&CHOSEN).is_known_to_host
}

/// Makes the device new enough for some PTX, if it still can be.
pub(crate) fn require(needed: u32) -> Result<(), TooOld> {
    let mut chosen = lock(&CHOSEN);
    if !chosen.is_known_to_host {
        chosen.capability = chosen.capability.max(needed);
    }
    let told = design().capability.unwrap_or(chosen.capability);
    if needed <= told { Ok(()) } else { Err(TooOld { needed, told }) }
}
