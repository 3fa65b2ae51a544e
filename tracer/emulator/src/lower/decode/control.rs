//! Branches, exits, barriers, and the instructions that only say when a thread runs.

use warpreel_ptx::{Operand, Type};

use super::{Decoded, Decoder};
use crate::ir::{Control, Opcode, ReductionKind};

/// `bra label`
pub(super) fn branch(d: &mut Decoder) -> Decoded<Opcode> {
    d.flag("uni");
    d.expect_operands(1)?;
    Ok(Opcode::Control(Control::Branch { target: label(d.operand(0)?)?, join: None }))
}

/// `brx.idx index, targets`
pub(super) fn switch(d: &mut Decoder) -> Decoded<Opcode> {
    d.flag("idx");
    d.flag("uni");
    d.expect_operands(2)?;
    d.sources.push(d.word(d.operand(0)?)?);
    let targets = d.operand(1)?.parts().map(label).collect::<Decoded<_>>()?;
    Ok(Opcode::Control(Control::Switch { targets, join: None }))
}

fn label(operand: &Operand) -> Decoded<u32> {
    match *operand {
        Operand::Label(target) => Ok(target),
        _ => Err("its target is not a label".into()),
    }
}

/// `ret` and `exit`
pub(super) fn leave(d: &mut Decoder) -> Decoded<Opcode> {
    d.flag("uni");
    d.expect_operands(0)?;
    let returns = d.opcode() == "ret" && d.scope.position > 0;
    Ok(Opcode::Control(if returns { Control::Return } else { Control::Exit }))
}

/// `trap` and `brkpt`
pub(super) fn trap(d: &mut Decoder) -> Decoded<Opcode> {
    d.expect_operands(0).and(Ok(Opcode::Control(Control::Trap)))
}

/// `nanosleep.u32 t`
pub(super) fn sleep(d: &mut Decoder) -> Decoded<Opcode> {
    d.flag("u32");
    d.expect_operands(1)?;
    d.source(0, Type::U32)?;
    Ok(Opcode::Control(Control::Sleep))
}

/// `pmevent`, which only a profiler sees.
pub(super) fn hint(d: &mut Decoder) -> Decoded<Opcode> {
    d.flag("mask");
    Ok(Opcode::Nothing)
}

/// `bar` and `barrier`, with `.sync`, `.arrive`, `.red`, `.warp.sync` and `.cluster`
pub(super) fn barrier(d: &mut Decoder) -> Decoded<Opcode> {
    if d.flag("warp") {
        d.flag("sync");
        d.expect_operands(1)?;
        d.synchronize(0)?;
        return Ok(Opcode::Nothing);
    }
    d.flag("aligned");
    if d.flag("cluster") {
        return super::cluster::barrier(d);
    }
    d.flag("cta");
    let action = d.one_of(&["sync", "arrive", "red"]).ok_or("it needs .sync, .arrive or .red")?;
    let (voting, words) = match (action, d.operands()) {
        ("red", [result, words @ .., vote]) => (Some((result, vote)), words),
        (_, words) => (None, words),
    };
    if !(words.len() == 2 || (words.len() == 1 && action != "arrive")) {
        return Err("it has the wrong number of operands".into());
    }
    for word in words {
        d.sources.push(d.word(word)?);
    }
    let reduction = voting.map(|(result, vote)| reduction(d, result, vote)).transpose()?;
    let (blocking, counts_threads) = (action != "arrive", words.len() == 2);
    Ok(Opcode::Control(Control::Barrier { blocking, counts_threads, reduction }))
}

fn reduction(d: &mut Decoder, result: &Operand, vote: &Operand) -> Decoded<ReductionKind> {
    let kinds = [("popc", ReductionKind::Count), ("and", ReductionKind::All), ("or", ReductionKind::Any)];
    let (kind, ty) = (d.choose(&kinds).ok_or("it needs .popc, .and or .or")?, d.ty()?);
    if !matches!(vote, Operand::Register(_) | Operand::Not(_) | Operand::Immediate(_)) {
        return Err("its vote is not a predicate".into());
    } else if !matches!(result, Operand::Register(_)) {
        return Err("its destination is not a register".into());
    }
    d.read(vote, Type::Pred)?;
    d.write(result, ty).and(Ok(kind))
}
