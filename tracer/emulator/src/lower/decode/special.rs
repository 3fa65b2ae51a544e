//! Special registers: a thread's position, the launch's shape, and clocks.

use warpreel_ptx::Type;

use super::Decoded;
use crate::ir::{LaneSet, Special, Value};
use crate::lower::layout::RESERVED_SHARED_BYTES;

/// The warps that an SM of today holds, which bounds `%warpid`.
const WARPS_PER_SM: u64 = 64;

/// What a special register is as a `ty`, by its full name.
pub(super) fn value(name: &str, ty: Type) -> Decoded<Value> {
    let (stem, axis) = name.split_once('.').unwrap_or((name, "x"));
    let axis = ["x", "y", "z"].iter().position(|&known| known == axis).filter(|_| ty.bits() <= 64);
    let varying = axis.and_then(|axis| varying(stem, axis as u8)).map(Value::Special);
    let fixed = || Some(Value::Literal(axis.and(constant(stem))? & u64::MAX >> (64 - ty.bits())));
    varying.or_else(fixed).ok_or_else(|| format!("the special register {name} is not supported"))
}

fn varying(name: &str, axis: u8) -> Option<Special> {
    Some(match name {
        "%tid" => Special::ThreadIndex(axis),
        "%ntid" => Special::BlockSize(axis),
        "%ctaid" => Special::BlockIndex(axis),
        "%nctaid" => Special::GridSize(axis),
        "%clusterid" => Special::ClusterIndex(axis),
        "%nclusterid" => Special::ClusterCount(axis),
        "%cluster_ctaid" => Special::IndexInCluster(axis),
        "%cluster_nctaid" => Special::ClusterSize(axis),
        "%cluster_ctarank" => Special::ClusterRank,
        "%cluster_nctarank" => Special::ClusterBlocks,
        "%is_explicit_cluster" => Special::IsExplicitCluster,
        "%laneid" => Special::LaneIndex,
        "%lanemask_eq" => Special::LaneMask(LaneSet::Equal),
        "%lanemask_lt" => Special::LaneMask(LaneSet::Less),
        "%lanemask_le" => Special::LaneMask(LaneSet::LessOrEqual),
        "%lanemask_gt" => Special::LaneMask(LaneSet::Greater),
        "%lanemask_ge" => Special::LaneMask(LaneSet::GreaterOrEqual),
        "%warpid" => Special::WarpIndex,
        "%smid" => Special::SmIndex,
        "%nsmid" => Special::SmCount,
        "%gridid" => Special::GridId,
        "%dynamic_smem_size" => Special::DynamicSharedBytes,
        "%total_smem_size" | "%aggr_smem_size" => Special::TotalSharedBytes,
        "%clock" | "%clock64" => Special::Clock { shift: 0 },
        "%clock_hi" => Special::Clock { shift: 32 },
        "%globaltimer" | "%globaltimer_lo" => Special::Timer { shift: 0 },
        "%globaltimer_hi" => Special::Timer { shift: 32 },
        "%envreg1" => Special::Workspace { shift: 32 },
        "%envreg2" => Special::Workspace { shift: 0 },
        _ => return None,
    })
}

fn constant(name: &str) -> Option<u64> {
    let numbered = |prefix, count: u32| {
        name.strip_prefix(prefix)
            .and_then(|number| number.trim_end_matches("_64").parse().ok())
            .is_some_and(|n: u32| n < count)
    };
    Some(match name {
        "%current_graph_exec" => 0,
        "%nwarpid" => WARPS_PER_SM,
        "%reserved_smem_offset_begin" | "%reserved_smem_offset_0" => 0,
        "%reserved_smem_offset_1" => RESERVED_SHARED_BYTES / 4,
        "%reserved_smem_offset_end" | "%reserved_smem_offset_cap" => RESERVED_SHARED_BYTES,
        _ if numbered("%envreg", 32) || numbered("%pm", 8) => 0,
        _ => return None,
    })
}
