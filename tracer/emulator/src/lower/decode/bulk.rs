//! `cp.async.bulk` and `cp.reduce.async.bulk`, with or without a tensor map; `st.async`, `red.async` and
//! `tensormap`.

use warpreel_formats::trace::{BulkKind, Group, OpClass, Space};
use warpreel_ptx::{Operand, Symbol, Type};

use super::access::cache_hints;
use super::{Decoded, Decoder};
use crate::ir::{AtomicOperation, Bulk, BulkCopy, Extent, Opcode};
use crate::tensor_map::{Field, MAX_RANK, TensorMap};

const COMPLETES_BYTES: &str = "mbarrier::complete_tx::bytes";

pub(super) fn decode(d: &mut Decoder) -> Decoded<Opcode> {
    d.flag("async");
    d.flag("bulk");
    Ok(match d.one_of(&["commit_group", "wait_group"]) {
        Some("commit_group") => Opcode::Timing(OpClass::GroupCommit(Group::Bulk)),
        Some(_) => {
            let group = if d.flag("read") { Group::BulkRead } else { Group::Bulk };
            Opcode::Timing(OpClass::GroupWait(group, d.constant(0)? as u32))
        }
        None => Opcode::Bulk(Bulk::Copy(copy(d)?)),
    })
}

/// `{[to], }[from]{, bytes}{, [mbarrier]}{, offsets}{, ranks}{, policy}`. A tensor is `[map, coordinates]`.
fn copy(d: &mut Decoder) -> Decoded<BulkCopy> {
    let copy = form(d)?;
    let (tile, other) = match copy.kind {
        BulkKind::Prefetch => (None, 0),
        BulkKind::Store | BulkKind::Reduce => (Some(1), 0),
        BulkKind::Load | BulkKind::BetweenBlocks => (Some(0), 1),
    };
    let mut count = 1 + usize::from(tile.is_some());
    let mut next_if = |is_there: bool| {
        count += usize::from(is_there);
        is_there.then_some(count - 1)
    };
    let bytes = next_if(matches!(copy.extent, Extent::Bytes(_)));
    let mbarrier = next_if(tile == Some(0));
    let offsets = next_if(matches!(copy.extent, Extent::Tensor { is_im2col: true, .. }) && tile != Some(1));
    let ranks = next_if(copy.multicasts);
    let hints = cache_hints(d);
    d.expect_operands(count + hints)?;

    for address in [tile, mbarrier] {
        match address {
            Some(index) => d.address(index, Some(copy.space))?,
            None => d.literal(Type::U64, 0),
        }
    }
    match ranks {
        Some(index) => d.source(index, Type::U16)?,
        None => d.literal(Type::U16, 0),
    }
    if let Extent::Tensor { rank, .. } = copy.extent {
        tensor(d, other, rank.into())?;
        if offsets
            .map(|index| d.sources(index, Type::U16))
            .transpose()?
            .is_some_and(|n| n + 2 != usize::from(rank))
        {
            return Err("it needs two offsets fewer than coordinates".into());
        }
    } else {
        d.address(
            other,
            Some(if copy.kind == BulkKind::BetweenBlocks { Space::Shared } else { Space::Global }),
        )?;
    }
    bytes.map_or(Ok(()), |index| d.source(index, Type::U32)).and(Ok(copy))
}

fn form(d: &mut Decoder) -> Decoded<BulkCopy> {
    let reduction = d.flag("reduce").then(|| reduction(d)).transpose()?;
    let prefetches = d.flag("prefetch") && d.flag("L2");
    let spaces = (d.space(), d.space());
    let (kind, space) = match (spaces, d.one_of(&[COMPLETES_BYTES, "bulk_group"]), reduction) {
        ((Some(Space::Global), None), None, None) if prefetches => (BulkKind::Prefetch, Space::Shared),
        ((Some(Space::Global), Some(Space::Shared)), Some("bulk_group"), _) => {
            (if reduction.is_some() { BulkKind::Reduce } else { BulkKind::Store }, Space::Shared)
        }
        ((Some(to @ (Space::Shared | Space::Cluster)), Some(Space::Global)), Some(COMPLETES_BYTES), None) => {
            (BulkKind::Load, to)
        }
        ((Some(Space::Cluster), Some(Space::Shared)), Some(COMPLETES_BYTES), _) => {
            (BulkKind::BetweenBlocks, Space::Cluster)
        }
        _ => return Err("its state spaces and its way to complete do not go together".into()),
    };
    let extent = if kind != BulkKind::BetweenBlocks && d.flag("tensor") {
        let rank = d
            .choose(&[("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)])
            .ok_or("it needs .1d to .5d")?;
        let im2col =
            if matches!(kind, BulkKind::Store | BulkKind::Reduce) { "im2col_no_offs" } else { "im2col" };
        Extent::Tensor { rank, is_im2col: d.one_of(&["tile", im2col]) == Some(im2col) }
    } else {
        Extent::Bytes(if reduction.is_some() { reduced_type(d, reduction)? } else { Type::B8 })
    };
    let multicasts = kind == BulkKind::Load && d.flag("multicast::cluster");
    Ok(BulkCopy { kind, space, multicasts, extent, reduction })
}

fn reduction(d: &mut Decoder) -> Decoded<AtomicOperation> {
    let operation = d.choose(&AtomicOperation::NAMES);
    let reduces =
        |operation: &_| !matches!(operation, AtomicOperation::Exchange | AtomicOperation::CompareAndSwap);
    d.flag("noftz");
    operation.filter(reduces).ok_or_else(|| "an operation is missing".into())
}

fn reduced_type(d: &mut Decoder, reduction: Option<AtomicOperation>) -> Decoded<Type> {
    match d.ty()? {
        ty if reduction.map_or(matches!(ty.bits(), 32 | 64), |operation| operation.exists_on(ty)) => Ok(ty),
        ty => super::operands::unsupported(ty),
    }
}

/// Appends the generic address of the map, and the coordinates.
fn tensor(d: &mut Decoder, index: usize, rank: usize) -> Decoded {
    let Operand::Image(image) = d.operand(index)? else {
        return Err(format!("operand {} is not a tensor map with coordinates", index + 1));
    };
    if image.coordinates.len() != rank || image.sampler.is_some() {
        return Err(format!("it needs {rank} coordinates"));
    }
    match image.handle {
        Operand::Symbol(Symbol::Variable(variable), offset) => d.variable(variable, offset, None)?,
        _ => d.read(&image.handle, Type::U64)?,
    }
    image.coordinates.iter().try_for_each(|coordinate| d.read(coordinate, Type::S32))
}

/// `st.async [a], b, [mbarrier]` and `red.async`
pub(super) fn send(d: &mut Decoder) -> Decoded<Opcode> {
    while d.one_of(&["async", "weak", "relaxed", "cluster"]).is_some() {}
    let space = d.space();
    if !d.flag(COMPLETES_BYTES) || !matches!(space, None | Some(Space::Cluster)) {
        return Err("only the form that completes on an mbarrier in the cluster is supported".into());
    }
    let reduction = (d.opcode() == "red").then(|| reduction(d)).transpose()?;
    let (count, element) = (d.choose(&[("v2", 2), ("v4", 4)]).unwrap_or(1), reduced_type(d, reduction)?);
    d.expect_operands(3)?;
    d.address(0, space)?;
    d.address(2, space)?;
    if d.sources(1, element)? != usize::from(count) {
        return Err(format!("it needs {count} elements"));
    }
    Ok(Opcode::Bulk(Bulk::Send { space, element, count, reduction }))
}

/// `tensormap.replace` and `tensormap.cp_fenceproxy`
pub(super) fn edit_map(d: &mut Decoder) -> Decoded<Opcode> {
    if d.flag("cp_fenceproxy") {
        return publish_map(d);
    } else if !(d.flag("replace") && d.flag("tile") && d.flag("b1024")) {
        return Err("it needs .replace.tile and .b1024".into());
    }
    let (space, ty) = (d.space(), d.type_among(&[Type::B32, Type::B64])?);
    let whole = d.choose(&[
        ("global_address", Field::Address),
        ("rank", Field::Rank),
        ("elemtype", Field::Element),
        ("interleave_layout", Field::Interleave),
        ("swizzle_mode", Field::Swizzle),
        ("fill_mode", Field::Fill),
    ]);
    let field = match whole {
        Some(field) => d.expect_operands(2).and(Ok(field))?,
        None => d.expect_operands(3).and_then(|()| field_of_dimension(d))?,
    };
    d.address(0, space)?;
    d.source(d.operands().len() - 1, ty)?;
    Ok(Opcode::Bulk(Bulk::ReplaceField { space, field }))
}

fn field_of_dimension(d: &mut Decoder) -> Decoded<Field> {
    type Indexed = (fn(u8) -> Field, usize);
    let fields: [(_, Indexed); 4] = [
        ("box_dim", (Field::Box, MAX_RANK)),
        ("global_dim", (Field::Size, MAX_RANK)),
        ("global_stride", (Field::Stride, MAX_RANK - 1)),
        ("element_stride", (Field::Step, MAX_RANK)),
    ];
    let (field, count) =
        d.choose(&fields).ok_or("its field is missing, or not one of compute capability 9.0")?;
    match d.constant(1)? {
        dimension if (0..count as i64).contains(&dimension) => Ok(field(dimension as u8)),
        dimension => Err(format!("its field has {count} dimensions, and none numbered {dimension}")),
    }
}

fn publish_map(d: &mut Decoder) -> Decoded<Opcode> {
    let modifiers = ["tensormap::generic", "release", "cta", "cluster", "gpu", "sys", "sync", "aligned"];
    while d.one_of(&modifiers).is_some() {}
    d.synchronize_warp();
    let (to, from) = (d.space(), d.space());
    if (to, from, d.constant(2)?) != (Some(Space::Global), Some(Space::Shared), TensorMap::BYTES as i64) {
        return Err(format!("it copies {} bytes from shared to global memory", TensorMap::BYTES));
    }
    d.address(0, to)?;
    d.address(1, from).and(Ok(Opcode::Bulk(Bulk::PublishMap)))
}
