//! What identifies each thing that the program did, so that a resumed run can be held against the first.

use std::fmt;

use serde::{Deserialize, Serialize};
use warpreel_emulator::{Kernel, Memory};
use warpreel_formats::trace::{Dim3, TransferKind};

use super::digest::{self, Digest, Digester, HOST_ADDRESSES, Hash, Mappings};
use super::file::{FileError, Stored, by_name};
use super::{format_1, memory};
use crate::process::demangled;
use crate::worker::{Environment, GridRequest, Location, Source, Transfer};

/// A launch or a transfer by the host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    action: Action,
    /// Of what a transfer sends, or of all memory that the host could write before a launch.
    data: Option<Digest>,
    arguments: Arguments,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Action {
    Transfer { kind: Option<TransferKind>, address: u64, extent: [u64; 3] },
    Launch { kernel: String, grid: Dim3, block: Dim3, shared_bytes: u32, ptx: [u8; 32] },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Arguments {
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    /// As format 1 has them: those of 4 and 8 bytes, and a hash of the larger ones.
    Summary {
        scalars: Vec<u64>,
        others: Hash,
    },
}

/// How a step differs from what the checkpoint's run did at the same point.
pub(super) enum Difference {
    Certain(String),
    /// Bytes differ that may be padding or the process's addresses, and format 1 cannot tell.
    Possible,
}

impl Stored for Step {
    type Format1 = format_1::Step;

    fn migrate(format_1::Step { action, data }: format_1::Step) -> Result<Self, FileError> {
        let (data, arguments) = match &action {
            format_1::Action::Launch { scalars, .. } => {
                (None, Arguments::Summary { scalars: scalars.clone(), others: data })
            }
            format_1::Action::Transfer { .. } => {
                (Some(Digest { exact: data, without_addresses: None }), Arguments::Bytes(Vec::new()))
            }
        };
        Ok(Self { action: by_name(&action)?, data, arguments })
    }
}

impl Step {
    pub(super) fn of_transfer(transfer: &Transfer, memory: &Memory) -> Self {
        let mut digester = Digester::default();
        match &transfer.from {
            Source::Bytes(data) | Source::Pattern(data) => digester.add(data),
            Source::Memory(from)
                if from.location != Location::Device && transfer.to.location.is_on_device() =>
            {
                let _fails_when_it_runs = from.visit(memory, transfer.extent, |data| digester.add(data));
            }
            Source::Memory(_) => {}
        }
        let address = transfer.traced(Default::default()).first().map_or(0, |entry| entry.address);
        Self {
            action: Action::Transfer { kind: transfer.kind, address, extent: transfer.extent },
            data: Some(digester.finish()),
            arguments: Arguments::Bytes(Vec::new()),
        }
    }

    pub(super) fn of_launch(request: &GridRequest, environment: &Environment, memory: &Memory) -> Self {
        let &GridRequest { grid, block, shared_bytes, .. } = request;
        let (kernel, ptx) = (environment.root.name().to_owned(), environment.code.hash);
        Self {
            action: Action::Launch { kernel, grid, block, shared_bytes, ptx },
            data: Some(memory::digest_host_visible(memory)),
            arguments: Arguments::Bytes(request.arguments.clone()),
        }
    }

    /// `kernel` is the one that this step launches, if any.
    pub(super) fn difference_from(&self, saved: &Self, kernel: Option<&Kernel>) -> Option<Difference> {
        let certain = |how: &str| Some(Difference::Certain(format!("{self} {how}")));
        match (&self.action, &saved.action) {
            (action, saved) if action == saved => {}
            _ if self.to_string() != saved.to_string() => {
                return Some(Difference::Certain(format!(
                    "that run made {saved} where this one makes {self}"
                )));
            }
            (Action::Launch { ptx, .. }, Action::Launch { ptx: saved, .. }) if ptx != saved => {
                return certain("has other PTX");
            }
            _ => return certain("has other arguments"),
        }
        let is_same = match (kernel, &self.arguments, &saved.arguments) {
            (Some(kernel), Arguments::Bytes(now), Arguments::Bytes(then)) => {
                Some(are_alike(kernel, now, then))
            }
            (Some(kernel), Arguments::Bytes(now), Arguments::Summary { scalars, others }) => {
                fit_summary(kernel, now, scalars, others)
            }
            _ => Some(true),
        };
        match (is_same, self.data.zip(saved.data)) {
            (None, _) => Some(Difference::Possible),
            (Some(false), _) => certain("has other arguments"),
            (_, None) => None,
            (_, Some((now, then)))
                if now.exact == then.exact || now.without_addresses == then.without_addresses =>
            {
                None
            }
            (_, Some((now, then)))
                if then.without_addresses.is_none() && now.without_addresses != Some(now.exact) =>
            {
                Some(Difference::Possible)
            }
            _ if kernel.is_some() => certain("finds other data in pinned, mapped or managed memory"),
            _ => certain(
                "has other data. If the input is the same, clear the padding of its structs with memset",
            ),
        }
    }
}

/// Whether a kernel cannot tell two lists of arguments apart, other than by addresses in the process.
fn are_alike(kernel: &Kernel, now: &[u8], then: &[u8]) -> bool {
    if now == then || now.len() != then.len() {
        return now == then;
    }
    let (is_read, mappings) = (kernel.arguments_read().unwrap_or_default(), Mappings::default());
    kernel.info().parameters.iter().all(|parameter| {
        let (start, end) = (parameter.start as usize, parameter.end as usize);
        (start / 8 * 8..end).step_by(8).all(|first| {
            let word = |bytes: &[u8]| {
                let read =
                    (first.max(start)..end.min(first + 8)).filter(|&at| is_read.get(at) != Some(&false));
                read.fold(0, |word, at| word | u64::from(bytes[at]) << (8 * (at - first)))
            };
            let (now, then) = (word(now), word(then));
            let is_address = || match mappings.without_address(now) {
                kept if kept == now => parameter.len() == 8 && HOST_ADDRESSES.contains(&now),
                kept => kept == 0 || kept == then & u64::from(u32::MAX),
            };
            now == then || (parameter.len() >= 8 && HOST_ADDRESSES.contains(&then) && is_address())
        })
    })
}

/// Whether arguments are those that format 1 has summed up, if that can be told.
fn fit_summary(
    kernel: &Kernel,
    arguments: &[u8],
    saved_scalars: &[u64],
    saved_others: &Hash,
) -> Option<bool> {
    let (mut hasher, mut scalars, mut hashed) = (blake3::Hasher::new(), Vec::new(), Vec::new());
    for parameter in &kernel.info().parameters {
        let range = parameter.start as usize..parameter.end as usize;
        match arguments[range.clone()] {
            // An empty struct is one byte of padding.
            [_] => {}
            [a, b, c, d] => scalars.push(u32::from_le_bytes([a, b, c, d]).into()),
            ref bytes => match bytes.try_into().map(u64::from_le_bytes) {
                Ok(word) => scalars.push(if HOST_ADDRESSES.contains(&word) { 0 } else { word }),
                Err(_) => {
                    hasher.update(bytes);
                    hashed.push(range);
                }
            },
        }
    }
    if scalars != saved_scalars || digest::finish(&hasher) == *saved_others {
        return Some(scalars == saved_scalars);
    }
    let is_read = kernel.arguments_read().ok()?;
    let is_address = |word: &[u8; 8]| HOST_ADDRESSES.contains(&u64::from_le_bytes(*word));
    let may_vary = |range: std::ops::Range<usize>| {
        is_read[range.clone()].contains(&false) || arguments[range].as_chunks().0.iter().any(is_address)
    };
    (!hashed.into_iter().any(may_vary)).then_some(false)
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
