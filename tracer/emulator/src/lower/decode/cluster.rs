//! `barrier.cluster`, `mapa`, `getctarank` and `griddepcontrol`

use warpreel_formats::trace::OpClass;
use warpreel_ptx::Type;

use super::{Decoded, Decoder};
use crate::ir::{Cluster, Opcode};

/// `barrier.cluster.{arrive,wait}`. A warp arrives and waits as one, though its lanes may come by several paths.
pub(super) fn barrier(d: &mut Decoder) -> Decoded<Opcode> {
    d.one_of(&["release", "relaxed", "acquire"]);
    d.expect_operands(0)?;
    let action = d.one_of(&["arrive", "wait"]).ok_or("it needs .arrive or .wait")?;
    d.synchronize_paths(action);
    Ok(Opcode::Cluster(if action == "arrive" { Cluster::Arrive } else { Cluster::Wait }))
}

/// `mapa{.shared::cluster}.type d, a, rank` and `getctarank{.shared::cluster}.type d, a`
pub(super) fn address(d: &mut Decoder) -> Decoded<Opcode> {
    d.flag("shared::cluster");
    let ty = d.type_among(&[Type::U32, Type::U64])?;
    Ok(Opcode::Cluster(if d.opcode() == "mapa" {
        d.signature(ty, &[ty, Type::U32]).and(Ok(Cluster::MapAddress))?
    } else {
        d.signature(Type::U32, &[ty]).and(Ok(Cluster::RankOfAddress))?
    }))
}

/// `griddepcontrol`. Grids run one after another here, which is one of the orders that it allows.
pub(super) fn grid_dependency(d: &mut Decoder) -> Decoded<Opcode> {
    let actions = [("launch_dependents", OpClass::LaunchDependents), ("wait", OpClass::WaitForPrerequisite)];
    d.choose(&actions).map(Opcode::Timing).ok_or_else(|| "it needs .launch_dependents or .wait".into())
}
