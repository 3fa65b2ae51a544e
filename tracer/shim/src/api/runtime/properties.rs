//! `cudaDeviceProp`, whose layout changes from release to release, built from the device's attributes.

use super::{call, only_device, version};
use crate::api::abi::{Out, entry_points};
use crate::context::{Context, questions};
use crate::device;
use crate::error::Result;

/// A run of fields in the struct.
enum Fields {
    /// An `int` for each of these attributes.
    Ints(&'static [u32]),
    /// A `size_t` for each.
    Sizes(&'static [u32]),
}
use Fields::{Ints, Sizes};

/// An attribute that is 0, for fields that have none of their own.
const ZERO: u32 = 92;
const ALWAYS: (u32, u32) = (0, u32::MAX);
const BEFORE_13: (u32, u32) = (0, 13);
const FROM_11: (u32, u32) = (11, u32::MAX);

/// The fields after `totalGlobalMem`, each run with the first major version that has it and the first that does not.
const LAYOUT: &[(Fields, (u32, u32))] = &[
    (Sizes(&[8]), ALWAYS),
    (Ints(&[12, 10]), ALWAYS),
    (Sizes(&[11]), ALWAYS),
    (Ints(&[1, 2, 3, 4, 5, 6, 7]), ALWAYS),
    (Ints(&[13]), BEFORE_13),
    (Sizes(&[9]), ALWAYS),
    (Ints(&[75, 76]), ALWAYS),
    (Sizes(&[14, 51]), ALWAYS),
    (Ints(&[15]), BEFORE_13),
    (Ints(&[16]), ALWAYS),
    (Ints(&[17]), BEFORE_13),
    (Ints(&[18, 19]), ALWAYS),
    (Ints(&[20]), BEFORE_13),
    (Ints(&[21, 77]), ALWAYS),
    (Ints(&[69]), BEFORE_13),
    (
        Ints(&[22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49, 52, 42, 43, 27, 28, 29, 53, 54]),
        ALWAYS,
    ),
    (Ints(&[55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68]), ALWAYS),
    (Sizes(&[30]), ALWAYS),
    (Ints(&[31, 32, 33, 34, 50, 35, 40, 41]), ALWAYS),
    (Ints(&[36]), BEFORE_13),
    (Ints(&[37, 38]), ALWAYS),
    (Ints(&[108]), FROM_11),
    (Ints(&[39, 78, 79, 80]), ALWAYS),
    (Sizes(&[81]), ALWAYS),
    (Ints(&[82, 83, 84, 85, 86]), ALWAYS),
    (Ints(&[87]), BEFORE_13),
    (Ints(&[88, 89, 90, 91, 95]), ALWAYS),
    (Ints(&[96]), BEFORE_13),
    (Sizes(&[97]), ALWAYS),
    (Ints(&[100, 101]), ALWAYS),
    (Ints(&[106, 109]), FROM_11),
    (Sizes(&[111]), FROM_11),
    (Ints(&[99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120, ZERO]), (12, u32::MAX)),
    (Ints(&[ZERO; 63]), (12, 13)),
    (Ints(&[130, 131, 133, 134, 139, 140, 143]), (13, u32::MAX)),
    (Ints(&[ZERO; 56]), (13, u32::MAX)),
];

/// The bytes of the struct in a major version of CUDA.
fn properties(major: u32, name: &str, attribute: &dyn Fn(u32) -> Result<u32>) -> Result<Vec<u8>> {
    let mut bytes = name.as_bytes()[..name.len().min(255)].to_vec();
    bytes.resize(256, 0);
    if major >= 10 {
        bytes.extend(device::UUID);
        bytes.resize(288, 0);
    }
    bytes.extend(device::design().memory_bytes.to_le_bytes());
    for (fields, _) in LAYOUT.iter().filter(|(_, (first, end))| (*first..*end).contains(&major)) {
        let (width, attributes) = match fields {
            Ints(attributes) => (4, attributes),
            Sizes(attributes) => (8, attributes),
        };
        bytes.resize(bytes.len().next_multiple_of(width), 0);
        for &id in *attributes {
            bytes.extend(&u64::from(attribute(id)?).to_le_bytes()[..width]);
        }
    }
    Ok(bytes)
}

fn get_properties(out: Out<u8>, device: i32, major: u32) -> Result {
    out.required()?;
    only_device(device)?;
    let context = Context::get()?;
    out.set_all(&properties(major, &device::design().name, &|id| questions::attribute(context, id))?)
}

entry_points! { via call;
    fn cudaGetDeviceProperties(out: Out<u8>, device: i32) {
        // CUDA 12 keeps this name for CUDA 11's layout.
        get_properties(out, device, match version::linked() / 1000 { 12 => 11, major => major })
    }
    fn cudaGetDeviceProperties_v2(out: Out<u8>, device: i32) { get_properties(out, device, 12) }
    fn cudaDeviceGetAttribute(out: Out<u32>, id: u32, device: i32) {
        only_device(device)?;
        out.set(questions::attribute(Context::get()?, id)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_has_its_size_and_offsets() {
        let layouts = [
            (9, 680, 328, 356),
            (10, 712, 360, 388),
            (11, 728, 360, 388),
            (12, 1032, 360, 388),
            (13, 1008, 360, 384),
        ];
        for (version, size, major_at, sm_count_at) in layouts {
            let bytes = properties(version, "name", &Ok).unwrap();
            assert_eq!((bytes.len(), bytes[major_at], bytes[sm_count_at]), (size, 75, 16), "CUDA {version}");
        }
    }
}
