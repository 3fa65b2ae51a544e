//! The host's side of clusters: which shape a launch gets, and how many such clusters the device holds.

use warpreel_formats::trace::{Dim3, limits};
use warpreel_ptx::LaunchBounds;

use super::modules::FunctionState;
use super::{Context, Launch};
use crate::device::{self, attributes, capability};
use crate::error::{Error, Result, valid};
use crate::process::{self, demangled};

/// The attributes of a kernel, by CUDA's numbers. The height and the depth follow the width.
pub(crate) const MUST_BE_SET: u32 = 10;
const REQUIRED_WIDTH: u32 = 11;
const REQUIRED_DEPTH: u32 = 13;
const NON_PORTABLE: u32 = 14;
pub(crate) const POLICY: u32 = 15;

/// The highest `cudaClusterSchedulingPolicy`.
pub(super) const LAST_POLICY: u32 = 2;
/// The blocks that a cluster may have unless the program allows more.
const PORTABLE_BLOCKS: u64 = 8;
/// The blocks of a launch in clusters that one SM holds at most.
const BLOCKS_PER_SM: u32 = 8;
const FIRST_CAPABILITY: u32 = 90;

/// What a kernel says about clusters, in the order of `cudaFuncAttributes`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct ClusterAttributes {
    must_be_set: u32,
    /// Zeros if it takes any shape.
    required: [u32; 3],
    policy: u32,
    non_portable: u32,
}

impl ClusterAttributes {
    pub(super) fn of(bounds: LaunchBounds) -> Self {
        let required = bounds.required_cluster.unwrap_or_default();
        Self { must_be_set: bounds.needs_cluster.into(), required, ..Self::default() }
    }

    /// One from [`MUST_BE_SET`] to [`POLICY`].
    pub(crate) fn get(self, id: u32) -> u32 {
        match id {
            REQUIRED_WIDTH..=REQUIRED_DEPTH => self.required[(id - REQUIRED_WIDTH) as usize],
            NON_PORTABLE => self.non_portable.min(1),
            POLICY => self.policy,
            _ => self.must_be_set,
        }
    }

    pub(super) fn set(&mut self, bounds: LaunchBounds, id: u32, value: i32) -> Result {
        let value = u32::try_from(value).map_err(|_| Error::InvalidValue)?;
        match id {
            // What the compiler fixed stays.
            REQUIRED_WIDTH..=REQUIRED_DEPTH if bounds.required_cluster.is_some() => {
                valid(value == self.get(id))?
            }
            REQUIRED_WIDTH..=REQUIRED_DEPTH => self.required[(id - REQUIRED_WIDTH) as usize] = value,
            NON_PORTABLE => self.non_portable = value,
            POLICY if value <= LAST_POLICY => self.policy = value,
            _ => return Err(Error::InvalidValue),
        }
        Ok(())
    }

    /// The most blocks in a cluster of this kernel.
    fn largest(self) -> u64 {
        match capability::current() {
            ..FIRST_CAPABILITY => 1,
            _ if self.non_portable == 0 => PORTABLE_BLOCKS,
            _ => limits::CLUSTER_BLOCKS,
        }
    }
}

/// The shape that a launch gets, from itself or from its kernel.
pub(super) fn shape(launch: &Launch, function: &FunctionState) -> Result<Option<Dim3>> {
    choose(launch, function).map_err(|why| {
        let name = demangled(function.kernel.name());
        process::tell_once(format_args!("the clusters of {name} are refused: {why}"));
        Error::InvalidClusterSize
    })
}

fn choose(launch: &Launch, function: &FunctionState) -> std::result::Result<Option<Dim3>, String> {
    let (attributes, bounds) = (function.clusters, function.kernel.info().bounds);
    let [asked, required] =
        [launch.cluster, attributes.required].map(|shape| (shape != [0; 3]).then_some(Dim3(shape)));
    let shape = match (asked, required) {
        (Some(asked), Some(required)) if asked != required => {
            return Err(format!("the launch asks for {asked} blocks, and the kernel requires {required}"));
        }
        (Some(shape), _) | (None, Some(shape)) => shape,
        (None, None) if bounds.needs_cluster => {
            return Err("it needs a shape, and the launch gives none".into());
        }
        (None, None) => return Ok(None),
    };
    let divides = launch.grid.0.iter().zip(shape.0).all(|(blocks, extent)| blocks.is_multiple_of(extent));
    if shape.count() == 0 {
        Err(format!("their shape, {shape}, has no block"))
    } else if shape.count() > attributes.largest() {
        Err(match attributes.largest() {
            1 => "they need compute capability 9.0; record with --config h100".into(),
            PORTABLE_BLOCKS if shape.count() <= limits::CLUSTER_BLOCKS => format!(
                "{shape} is more than {PORTABLE_BLOCKS} blocks, which needs cudaFuncAttributeNonPortableClusterSizeAllowed"
            ),
            _ => format!("{shape} is more than {} blocks", limits::CLUSTER_BLOCKS),
        })
    } else if let Some(most) = bounds.max_cluster_blocks.filter(|&most| shape.count() > most.into()) {
        Err(format!("{shape} is more than the {most} blocks of its launch bounds"))
    } else if !divides && !bounds.counts_clusters {
        Err(format!("{shape} does not divide the grid of {} blocks", launch.grid))
    } else {
        Ok(Some(shape))
    }
}

/// The blocks that each group of SMs holds at once. A cluster runs within one group.
fn blocks_by_group(per_sm: u32) -> impl Iterator<Item = u64> {
    let (sms, groups) = (device::design().sm_count, device::design().sm_groups);
    let per_sm = u64::from(per_sm.min(BLOCKS_PER_SM));
    (0..groups.min(sms)).map(move |group| u64::from((sms - group).div_ceil(groups)) * per_sm)
}

/// The clusters that the device holds at once, if an SM holds `per_sm` of their blocks.
pub(super) fn resident(shape: Dim3, per_sm: u32) -> u64 {
    blocks_by_group(per_sm).map(|blocks| blocks / shape.count()).sum()
}

/// What the occupancy calls answer about a launch.
pub(crate) struct Occupancy {
    /// The clusters that run at once.
    pub clusters: u32,
    /// The most blocks that one of them could have.
    pub largest: u32,
}

pub(crate) fn occupancy(context: &Context, launch: &Launch) -> Result<Occupancy> {
    valid(launch.grid.count() > 0 && launch.block.count() > 0)?;
    let state = &mut *context.state();
    state.questions.note(attributes::sizes_behind_occupancy());
    let function = state.modules.function(launch.function)?;
    let (shape, FunctionState { code, kernel, .. }) = (shape(launch, function)?, function);
    let is_allowed = launch.shared_bytes <= function.max_dynamic_shared_bytes.into();
    let per_sm =
        if is_allowed { code.occupancy(kernel, launch.block.count(), launch.shared_bytes) } else { 0 };
    Ok(Occupancy {
        clusters: shape.map_or(0, |shape| resident(shape, per_sm)) as u32,
        largest: blocks_by_group(per_sm).max().unwrap_or(0).min(function.clusters.largest()) as u32,
    })
}
