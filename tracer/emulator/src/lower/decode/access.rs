//! Loads, stores, atomics, fences and cache hints.

use warpreel_formats::trace::{CacheLevel, CacheOperator, MemoryOrder, MemoryScope, Space};
use warpreel_ptx::{Symbol, Type};

use super::{Decoded, Decoder};
use crate::ir::{Access, AtomicOperation, Memory, Move, Opcode, Order};
use crate::lower::layout::variable_in;

/// The most bytes that one lane loads or stores at once.
const MAX_LANE_BYTES: u64 = 32;
/// The most that one lane of an atomic changes.
const MAX_ATOMIC_BYTES: u64 = 16;

/// Takes the modifiers that order an access among threads. `default` has what stands for those left out.
pub(super) fn order(d: &mut Decoder, default: Order) -> Order {
    let scope = d.choose(&[
        ("cta", MemoryScope::Block),
        ("cluster", MemoryScope::Cluster),
        ("gpu", MemoryScope::Gpu),
        ("sys", MemoryScope::System),
    ]);
    d.flag("mmio");
    if d.flag("volatile") {
        return Order { strength: MemoryOrder::Relaxed, scope: MemoryScope::System };
    }
    let strength = d.choose(&[
        ("weak", MemoryOrder::Weak),
        ("relaxed", MemoryOrder::Relaxed),
        ("acquire", MemoryOrder::Acquire),
        ("release", MemoryOrder::Release),
        ("acq_rel", MemoryOrder::AcquireRelease),
        ("sc", MemoryOrder::Sequential),
    ]);
    Order { strength: strength.unwrap_or(default.strength), scope: scope.unwrap_or(default.scope) }
}

/// Takes the hints for eviction and prefetching, and counts the operands that they add.
pub(super) fn cache_hints(d: &mut Decoder) -> usize {
    let policy = d.flag("L2::cache_hint");
    while d.take_with(|name| (name.starts_with("L1::") || name.starts_with("L2::")).then_some(())).is_some() {
    }
    policy.into()
}

fn vector_length(d: &mut Decoder) -> u8 {
    d.choose(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
}

/// The space of a load or store whose address is operand `index`. `.param` holds both a kernel's
/// arguments and those of calls, which are in local memory.
fn space_of_access(d: &mut Decoder, index: usize) -> Decoded<Option<Space>> {
    let Some(name) = d.one_of(&["param", "param::entry", "param::func"]) else {
        return Ok(d.space());
    };
    Ok(Some(match variable_in(d.operand(index)?) {
        Some(variable) => d.scope.place(Symbol::Variable(variable))?.space(),
        None if d.scope.position == 0 || name == "param::entry" => Space::Parameter,
        None => Space::Local,
    }))
}

/// Takes what `ld` and `st` have in common, and appends the address.
fn access(d: &mut Decoder, address: usize) -> Decoded<Access> {
    use CacheOperator::{All, Global, LastUse, NoAllocate, ReadOnly, Streaming, Volatile, WriteThrough};
    let space = space_of_access(d, address)?;
    let order = order(d, Order::default());
    let (read_only, no_allocate) = (d.flag("nc") || d.opcode() == "ldu", d.flag("L1::no_allocate"));
    let operators = [
        ("ca", All),
        ("wb", All),
        ("cg", Global),
        ("cs", Streaming),
        ("lu", LastUse),
        ("cv", Volatile),
        ("wt", WriteThrough),
    ];
    let cache = d.choose(&operators).unwrap_or(match order.strength {
        MemoryOrder::Weak if no_allocate => NoAllocate,
        MemoryOrder::Weak if read_only => ReadOnly,
        MemoryOrder::Weak => All,
        // The threads of a block share their L1.
        _ if order.scope == MemoryScope::Block => All,
        _ => Volatile,
    });
    let hints = cache_hints(d);
    d.expect_operands(2 + hints)?;
    let (count, element) = (vector_length(d), d.ty()?);
    let access = Access { space, element, count, cache, order };
    if element == Type::Pred || access.bytes() > MAX_LANE_BYTES {
        return Err(format!("memory cannot hold {count} of {element} for one access"));
    }
    d.address(address, space).and(Ok(access))
}

/// Appends the elements that an access moves, which are written if they are operand 0.
fn elements(d: &mut Decoder, index: usize, Access { element, count, .. }: Access) -> Decoded {
    match if index == 0 { d.destinations(0, element)? } else { d.sources(index, element)? } {
        found if found == usize::from(count) => Ok(()),
        found => Err(format!("it has {found} elements for a vector of {count}")),
    }
}

/// `ld{.order}{.space}{.cache}{.vector}.type d, [a]`
pub(super) fn load(d: &mut Decoder) -> Decoded<Opcode> {
    let access = access(d, 1)?;
    elements(d, 0, access)?;
    Ok(Opcode::Memory(Memory::Load(access)))
}

/// `st{.order}{.space}{.cache}{.vector}.type [a], b`
pub(super) fn store(d: &mut Decoder) -> Decoded<Opcode> {
    let access = access(d, 0)?;
    if matches!(access.space, Some(Space::Constant | Space::Parameter)) {
        return Err("a kernel cannot write to constant memory or to its own parameters".into());
    }
    elements(d, 1, access)?;
    Ok(Opcode::Memory(Memory::Store(access)))
}

/// `atom{.order}{.space}.op{.vector}.type d, [a], b{, c}`, and `red` with no `d`
pub(super) fn atomic(d: &mut Decoder) -> Decoded<Opcode> {
    let returns = d.opcode() == "atom";
    let address = usize::from(returns);
    let (order, space) =
        (order(d, Order { strength: MemoryOrder::Relaxed, scope: MemoryScope::Gpu }), d.space());
    if matches!(space, Some(Space::Local | Space::Constant)) {
        return Err("only global and shared memory have atomics".into());
    }
    let known = d.take_with(|name| AtomicOperation::NAMES.into_iter().find(|&(known, _)| known == name));
    let (name, operation) = known.ok_or("an operation is missing")?;
    d.flag("noftz");
    let end = address + 2 + usize::from(operation == AtomicOperation::CompareAndSwap);
    let hints = cache_hints(d);
    d.expect_operands(end + hints)?;
    let (count, element) = (vector_length(d), d.ty()?);
    let access = Access { space, element, count, cache: CacheOperator::All, order };
    if !operation.exists_on(element) || access.bytes() > MAX_ATOMIC_BYTES {
        return Err(format!("there is no atomic {name} on {count} of {element}"));
    }
    d.address(address, space)?;
    (0..end).filter(|&index| index != address).try_for_each(|index| elements(d, index, access))?;
    Ok(Opcode::Memory(Memory::Atomic { access, operation, returns }))
}

/// `membar` and `fence`
pub(super) fn fence(d: &mut Decoder) -> Decoded<Opcode> {
    let strength = if d.opcode() == "membar" { MemoryOrder::Sequential } else { MemoryOrder::AcquireRelease };
    let waits_for_nothing = d.one_of(&["proxy", "mbarrier_init"]).is_some();
    d.flag("gl");
    let order = order(d, Order { strength, scope: MemoryScope::Gpu });
    while d.one_of(&["alias", "async", "async::generic", "tensormap::generic"]).is_some()
        || d.space().is_some()
    {}
    d.take_with(|name| name.starts_with("sync_restrict::").then_some(()));
    Ok(Opcode::Memory(if waits_for_nothing { Memory::ProxyFence } else { Memory::Fence(order) }))
}

/// `prefetch{.space}.level [a]` and `prefetchu.L1 [a]`
pub(super) fn prefetch(d: &mut Decoder) -> Decoded<Opcode> {
    let level = d.take_with(|name| match name {
        "L1" => Some(CacheLevel::L1),
        "L2" | "L2::evict_last" | "L2::evict_normal" => Some(CacheLevel::L2),
        _ => None,
    });
    // That of a tensor map fills a cache of descriptors.
    let Some(level) = level else { return cache_hint(d) };
    let space = d.space();
    d.expect_operands(1)?;
    d.address(0, space)?;
    Ok(Opcode::Memory(Memory::Prefetch { space, level }))
}

/// Instructions that only advise the caches. They never fault, and `createpolicy` gives zero.
pub(super) fn cache_hint(d: &mut Decoder) -> Decoded<Opcode> {
    d.space();
    cache_hints(d);
    while d.one_of(&["L1", "L2", "param", "tensormap", "fractional", "range", "cvt"]).is_some() {}
    if d.opcode() != "createpolicy" {
        return Ok(Opcode::Nothing);
    }
    let ty = d.ty()?;
    if ty.bits() != 64 {
        return Err(format!("a policy cannot be a {ty}"));
    }
    d.destination(0, ty)?;
    d.literal(ty, 0);
    Ok(Opcode::Move(Move::Copy))
}
