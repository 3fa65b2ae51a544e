//! NVML, as far as frameworks use it to find the device and to describe it.
//!
//! Like a card without sensors or links, the device answers other questions with `NVML_ERROR_NOT_SUPPORTED`.

use std::ffi::c_char;

use crate::driver::{self, Attribute, Device};
use crate::pointer::Pointer;

/// An `nvmlReturn_t` other than success.
#[derive(Clone, Copy)]
enum Error {
    InvalidArgument = 2,
    NotSupported = 3,
    InsufficientSize = 7,
    DriverNotLoaded = 9,
}

impl From<driver::Error> for Error {
    fn from(_: driver::Error) -> Self {
        Self::DriverNotLoaded
    }
}

type Result<T = ()> = std::result::Result<T, Error>;

/// The `nvmlDevice_t` of the one device.
const HANDLE: u64 = 16;

/// The first driver that has CUDA 13.
const DRIVER_VERSION: &str = "580.65.06";

fn device(handle: u64) -> Result<Device> {
    if handle == HANDLE { Ok(Device::first()?) } else { Err(Error::InvalidArgument) }
}

fn give(result: Pointer, value: u32) -> Result {
    result.write(&value.to_le_bytes()).ok_or(Error::InvalidArgument)
}

fn give_words(result: Pointer, words: &[u64]) -> Result {
    result
        .write(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
        .ok_or(Error::InvalidArgument)
}

fn give_text(result: Pointer, room: u32, text: &str) -> Result {
    if text.len() >= room as usize {
        return Err(Error::InsufficientSize);
    }
    result.write(&[text.as_bytes(), &[0]].concat()).ok_or(Error::InvalidArgument)
}

macro_rules! entry_points {
    ($(fn $($name:ident)|+ ($($parameters:tt)*) $body:block)*) => {$(entry_points!(@names [$($name)+] ($($parameters)*) $body);)*};
    (@names [$($name:ident)+] $parameters:tt $body:block) => {$(entry_points!(@function $name $parameters $body);)+};
    (@function $name:ident ($($parameter:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $type),*) -> u32 {
            let body: &dyn Fn() -> Result = &|| $body;
            body().map_or_else(|error| error as u32, |()| 0)
        }
    };
}

entry_points! {
    fn nvmlInit | nvmlInit_v2 | nvmlInitWithFlags | nvmlShutdown() { Ok(()) }
    fn nvmlSystemGetDriverVersion | nvmlSystemGetNVMLVersion(text: Pointer, room: u32) { give_text(text, room, DRIVER_VERSION) }
    fn nvmlSystemGetCudaDriverVersion | nvmlSystemGetCudaDriverVersion_v2(result: Pointer) { give(result, driver::version()?) }

    // Programs count devices before they fork, so this must not start the driver.
    fn nvmlDeviceGetCount | nvmlDeviceGetCount_v2(count: Pointer) { give(count, 1) }

    fn nvmlDeviceGetHandleByIndex | nvmlDeviceGetHandleByIndex_v2(index: u32, handle: Pointer) {
        if index == 0 { give_words(handle, &[HANDLE]) } else { Err(Error::InvalidArgument) }
    }

    fn nvmlDeviceGetHandleByPciBusId | nvmlDeviceGetHandleByPciBusId_v2 | nvmlDeviceGetHandleByUUID(
        _name: Pointer, handle: Pointer
    ) {
        give_words(handle, &[HANDLE])
    }

    fn nvmlDeviceGetIndex | nvmlDeviceGetMinorNumber(handle: u64, index: Pointer) { device(handle).and(give(index, 0)) }
    fn nvmlDeviceGetName(handle: u64, text: Pointer, room: u32) { give_text(text, room, &device(handle)?.name()?) }

    fn nvmlDeviceGetUUID(handle: u64, text: Pointer, room: u32) {
        let digits = format!("{:032x}", u128::from_be_bytes(device(handle)?.uuid()?));
        give_text(text, room, &["GPU", &digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..]].join("-"))
    }

    fn nvmlDeviceGetCudaComputeCapability(handle: u64, major: Pointer, minor: Pointer) {
        let capability = device(handle)?.capability()?;
        give(major, capability / 10).and(give(minor, capability % 10))
    }

    fn nvmlDeviceGetMemoryInfo(handle: u64, result: Pointer) {
        let [free, total] = device(handle).and(Ok(Device::current()?))?.memory()?;
        give_words(result, &[total, free, total - free])
    }

    fn nvmlDeviceGetMemoryInfo_v2(handle: u64, result: Pointer) {
        let [free, total] = device(handle).and(Ok(Device::current()?))?.memory()?;
        give_words(result.plus(8), &[total, 0, free, total - free])
    }

    fn nvmlDeviceGetMemoryBusWidth(handle: u64, bits: Pointer) { give(bits, device(handle)?.attribute(Attribute::MemoryBusBits)?) }

    fn nvmlDeviceGetClockInfo | nvmlDeviceGetMaxClockInfo(handle: u64, clock: u32, megahertz: Pointer) {
        let attribute = match clock {
            0 | 1 => Attribute::ClockKilohertz,
            2 => Attribute::MemoryClockKilohertz,
            _ => return Err(Error::NotSupported),
        };
        give(megahertz, device(handle)?.attribute(attribute)? / 1000)
    }

    // The link is that of the cards of the device's generation.
    fn nvmlDeviceGetCurrPcieLinkWidth | nvmlDeviceGetMaxPcieLinkWidth(handle: u64, lanes: Pointer) { device(handle).and(give(lanes, 16)) }

    fn nvmlDeviceGetCurrPcieLinkGeneration | nvmlDeviceGetMaxPcieLinkGeneration(handle: u64, generation: Pointer) {
        give(generation, (device(handle)?.capability()? / 10).clamp(7, 9) - 4)
    }

    fn nvmlDeviceGetComputeRunningProcesses | nvmlDeviceGetComputeRunningProcesses_v2
        | nvmlDeviceGetComputeRunningProcesses_v3
        | nvmlDeviceGetCpuAffinity | nvmlDeviceGetEnforcedPowerLimit | nvmlDeviceGetFanSpeed | nvmlDeviceGetFieldValues
        | nvmlDeviceGetGpuFabricInfo | nvmlDeviceGetGpuFabricInfoV  | nvmlDeviceGetMigMode | nvmlDeviceGetNvLinkCapability
        | nvmlDeviceGetNvLinkRemoteDeviceType | nvmlDeviceGetNvLinkRemotePciInfo | nvmlDeviceGetNvLinkRemotePciInfo_v2
        | nvmlDeviceGetNvLinkState | nvmlDeviceGetP2PStatus | nvmlDeviceGetPciInfo_v3 | nvmlDeviceGetPerformanceState
        | nvmlDeviceGetPowerManagementLimit | nvmlDeviceGetPowerUsage | nvmlDeviceGetTemperature
        | nvmlDeviceGetTotalEnergyConsumption | nvmlDeviceGetUtilizationRates | nvmlDeviceSetCpuAffinity() {
        Err(Error::NotSupported)
    }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlErrorString(status: u32) -> *const c_char {
    let text = match status {
        0 => c"Success",
        2 => c"Invalid Argument",
        3 => c"Not Supported",
        7 => c"Insufficient Size",
        9 => c"Driver Not Loaded",
        _ => c"Unknown Error",
    };
    text.as_ptr()
}
