//! The numbers that errors had before CUDA 10.1.

use crate::error::Error::{self, *};
use crate::loader::version;

const RENUMBERING: u32 = 10_010;

/// The errors that we can return whose number was another then.
const OLD_NUMBERS: [(Error, u32); 31] = [
    (MissingConfiguration, 1),
    (LaunchFailure, 4),
    (LaunchTimeout, 6),
    (LaunchOutOfResources, 7),
    (InvalidDeviceFunction, 8),
    (InvalidDevice, 10),
    (InvalidValue, 11),
    (MapBufferObjectFailed, 14),
    (UnmapBufferObjectFailed, 15),
    (CudartUnloading, 29),
    (Unknown, 30),
    (InvalidResourceHandle, 33),
    (NotReady, 34),
    (SetOnActiveProcess, 36),
    (UnsupportedLimit, 42),
    (InvalidKernelImage, 47),
    (NoKernelImageForDevice, 48),
    (PeerAccessNotEnabled, 51),
    (Assert, 59),
    (HostMemoryAlreadyRegistered, 61),
    (HostMemoryNotRegistered, 62),
    (NotPermitted, 70),
    (NotSupported, 71),
    (HardwareStackError, 72),
    (IllegalInstruction, 73),
    (MisalignedAddress, 74),
    (InvalidAddressSpace, 75),
    (IllegalAddress, 77),
    (InvalidPtx, 78),
    (InvalidGraphicsContext, 79),
    (CooperativeLaunchTooLarge, 82),
];

fn old_numbers(status: u32) -> &'static [(Error, u32)] {
    if status != 0 && version::linked() < RENUMBERING { &OLD_NUMBERS } else { &[] }
}

/// One of today's statuses, as the program's runtime numbers it.
pub(crate) fn for_program(status: u32) -> u32 {
    old_numbers(status).iter().find(|&&(error, _)| error as u32 == status).map_or(status, |&(_, old)| old)
}

/// Today's number for a status that the program holds.
pub(crate) fn from_program(status: u32) -> u32 {
    old_numbers(status).iter().find(|&&(_, old)| old == status).map_or(status, |&(error, _)| error as u32)
}
