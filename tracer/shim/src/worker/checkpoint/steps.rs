//! What identifies each thing that the program did, so that a resumed run can be held against the first.

use std::fmt;

use serde::{Deserialize, Serialize};
use warpreel_emulator::Memory;
use warpreel_formats::trace::{Dim3, TransferKind};

use crate::process::demangled;
use crate::worker::{Environment, GridRequest, Location, Source, Transfer};

/// Where Linux puts a process's own memory, at addresses that change from run to run.
const HOST_ADDRESSES: std::ops::Range<u64> = 0x5000_0000_0000..0x8000_0000_0000;

/// A launch or a transfer by the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Step {
    action: Action,
    /// A hash of the data that went to the device with it. Padding can make it differ by chance.
    data: [u8; 16],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Action {
    Transfer { kind: Option<TransferKind>, address: u64, extent: [u64; 3] },
    Launch { kernel: String, grid: Dim3, block: Dim3, shared_bytes: u32, scalars: Vec<u64>, ptx: [u8; 32] },
}

fn digest(hasher: &blake3::Hasher) -> [u8; 16] {
    std::array::from_fn(|index| hasher.finalize().as_bytes()[index])
}

impl Step {
    pub(super) fn of_transfer(transfer: &Transfer, memory: &Memory) -> Self {
        let mut hasher = blake3::Hasher::new();
        match &transfer.from {
            Source::Bytes(data) | Source::Pattern(data) => _ = hasher.update(data),
            Source::Memory(from)
                if from.location != Location::Device && transfer.to.location.is_on_device() =>
            {
                let _fails_when_it_runs = from.visit(memory, transfer.extent, |data| _ = hasher.update(data));
            }
            Source::Memory(_) => {}
        }
        let address = transfer.traced(Default::default()).first().map_or(0, |entry| entry.address);
        Self {
            action: Action::Transfer { kind: transfer.kind, address, extent: transfer.extent },
            data: digest(&hasher),
        }
    }

    pub(super) fn of_launch(request: &GridRequest, environment: &Environment) -> Self {
        let (mut hasher, mut scalars) = (blake3::Hasher::new(), Vec::new());
        for parameter in &environment.root.info().parameters {
            match request.arguments[parameter.start as usize..parameter.end as usize] {
                [a, b, c, d] => scalars.push(u32::from_le_bytes([a, b, c, d]).into()),
                ref bytes => match bytes.try_into().map(u64::from_le_bytes) {
                    Ok(word) => scalars.push(if HOST_ADDRESSES.contains(&word) { 0 } else { word }),
                    // An empty struct is one byte of padding.
                    Err(_) if bytes.len() == 1 => {}
                    Err(_) => _ = hasher.update(bytes),
                },
            }
        }
        let &GridRequest { grid, block, shared_bytes, .. } = request;
        let (kernel, ptx) = (environment.root.name().to_owned(), environment.code.hash);
        Self {
            action: Action::Launch { kernel, grid, block, shared_bytes, scalars, ptx },
            data: digest(&hasher),
        }
    }

    pub(super) fn has_data_of(&self, saved: &Self) -> bool {
        self.data == saved.data
    }

    /// How this differs from what the checkpoint's run did at the same point, its data aside.
    pub(super) fn difference_from(&self, saved: &Self) -> Option<String> {
        let (now, then) = (self.to_string(), saved.to_string());
        Some(match (&self.action, &saved.action) {
            (action, saved) if action == saved => return None,
            _ if now != then => format!("that run made {then} where this one makes {now}"),
            (Action::Launch { ptx, .. }, Action::Launch { ptx: saved, .. }) if ptx != saved => {
                format!("{now} has other PTX")
            }
            _ => format!("{now} has other arguments"),
        })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.action {
            Action::Launch { kernel, grid, block, .. } => {
                write!(f, "a launch of {} with {grid} blocks of {block} threads", demangled(kernel))
            }
            Action::Transfer { kind, extent, .. } => {
                let what = match kind {
                    Some(TransferKind::ToDevice | TransferKind::ToSymbol) => "a copy to the device",
                    Some(TransferKind::ToHost | TransferKind::FromSymbol) => "a copy from the device",
                    Some(TransferKind::OnDevice) => "a copy within the device",
                    Some(TransferKind::Fill) => "a memset",
                    None => "a copy within the host",
                };
                write!(
                    f,
                    "{what} of {} bytes",
                    extent.iter().fold(1u64, |bytes, &size| bytes.saturating_mul(size))
                )
            }
        }
    }
}
