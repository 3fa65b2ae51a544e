//! What an instruction asks of the hardware, in the trace's terms.

use warpreel_formats::trace::{
    Arithmetic, CacheOperator, Group, MatrixOp, MatrixType, MemoryOp, NumberKind, OpClass, Space,
};
use warpreel_ptx::Type;

use super::{
    Approximation, AsyncCopy, Builtin, Bulk, Callee, Chained, Cluster, Collective, Control, Element, Float,
    FloatArithmetic, Instruction, Integer, Matrix, Mbarrier, MbarrierAction, Memory, Opcode, Order, Paired,
    SurfaceAction, Texture, WARPGROUP_ROWS, Warpgroup,
};
use crate::numeric::format::Format;

const GLOBAL: Option<Space> = Some(Space::Global);

impl Instruction {
    /// The class that decides its timing.
    pub fn class(&self) -> OpClass {
        match &self.opcode {
            Opcode::Integer(integer) => of_integer(*integer, self.sources.len() > 2),
            Opcode::Float(float) => of_float(*float, self.ty()),
            Opcode::Collective(Collective::Shuffle(_)) | Opcode::Matrix(Matrix::Transpose) => {
                OpClass::Shuffle
            }
            Opcode::Collective(_) => OpClass::Vote,
            Opcode::Matrix(Matrix::Multiply(product)) => OpClass::Matrix(product.multiply_adds()),
            Opcode::Matrix(Matrix::Transfer { stores, .. } | Matrix::Tiles { stores, .. }) => {
                if *stores {
                    OpClass::Store
                } else {
                    OpClass::Load
                }
            }
            Opcode::Texture(Texture::Fetch(_)) => OpClass::Texture,
            Opcode::Texture(Texture::Surface(surface)) => match surface.action {
                SurfaceAction::Load => OpClass::Load,
                SurfaceAction::Store => OpClass::Store,
                SurfaceAction::Reduce(_) => OpClass::Reduction,
            },
            Opcode::Memory(memory) => of_memory(memory),
            Opcode::AsyncCopy(copy) => of_copy(copy),
            Opcode::Mbarrier(Mbarrier::Act { action, .. }) => of_mbarrier(action),
            Opcode::Warpgroup(Warpgroup::Multiply(product)) => OpClass::Matrix(product.multiply_adds()),
            Opcode::Warpgroup(Warpgroup::Commit) => OpClass::GroupCommit(Group::Matrix),
            Opcode::Warpgroup(Warpgroup::Wait(groups)) => OpClass::GroupWait(Group::Matrix, *groups),
            Opcode::Bulk(Bulk::Copy(copy)) => OpClass::BulkCopy(copy.kind),
            Opcode::Bulk(Bulk::Send { reduction: Some(_), .. }) => OpClass::Reduction,
            Opcode::Bulk(_) => OpClass::Store,
            Opcode::Cluster(Cluster::Arrive) => OpClass::ClusterArrive,
            Opcode::Cluster(Cluster::Wait) => OpClass::ClusterWait,
            Opcode::Timing(class) => *class,
            Opcode::Control(control) => of_control(control),
            Opcode::Bits(_)
            | Opcode::Compare(_)
            | Opcode::Convert(_)
            | Opcode::Video(_)
            | Opcode::Move(_)
            | Opcode::Texture(Texture::Query { .. })
            | Opcode::Mbarrier(Mbarrier::PendingCount)
            | Opcode::Cluster(Cluster::MapAddress | Cluster::RankOfAddress)
            | Opcode::Nothing
            | Opcode::Refused(_) => OpClass::Simple,
        }
    }

    /// The access whose addresses each execution puts in the trace, if there is one.
    pub fn access(&self) -> Option<MemoryOp> {
        let shaped = |space, element_bytes: u32, vector_length, cache| {
            Some(MemoryOp { space, element_bytes: element_bytes as u8, vector_length, cache })
        };
        let in_words = |space, bytes: u8, cache| shaped(space, bytes.min(4).into(), bytes.div_ceil(4), cache);
        match self.opcode {
            Opcode::Memory(Memory::Load(access) | Memory::Store(access) | Memory::Atomic { access, .. }) => {
                shaped(access.space, access.element.bytes(), access.count, access.cache)
            }
            Opcode::Memory(Memory::Prefetch { space, .. }) => in_words(space, 1, CacheOperator::All),
            Opcode::Matrix(Matrix::Transfer { fragment, space, .. }) => {
                in_words(space, (fragment.share() * fragment.element.bits() / 8) as u8, CacheOperator::All)
            }
            Opcode::Matrix(Matrix::Tiles { space, .. }) => in_words(space, 16, CacheOperator::All),
            // The size of a texel is not known until the launch, so the trace has where the first one starts.
            Opcode::Texture(Texture::Fetch(_)) => in_words(GLOBAL, 4, CacheOperator::All),
            Opcode::Texture(Texture::Surface(surface)) if surface.formatted => {
                in_words(GLOBAL, 1, surface.cache)
            }
            Opcode::Texture(Texture::Surface(surface)) => {
                shaped(GLOBAL, surface.element.bytes(), surface.count, surface.cache)
            }
            Opcode::AsyncCopy(AsyncCopy::Copy { bytes, cache }) => in_words(GLOBAL, bytes, cache),
            Opcode::Bulk(Bulk::Send { space, element, count, .. }) => {
                shaped(space, element.bytes(), count, CacheOperator::All)
            }
            Opcode::Bulk(Bulk::ReplaceField { space, .. }) => in_words(space, 4, CacheOperator::All),
            Opcode::Bulk(Bulk::PublishMap) => in_words(GLOBAL, 4, CacheOperator::Global),
            Opcode::Mbarrier(Mbarrier::Act { space, .. }) => shaped(space, 8, 1, CacheOperator::All),
            _ => None,
        }
    }

    /// How it is ordered among threads, if it is a strong access or a fence.
    pub fn order(&self) -> Order {
        match self.opcode {
            Opcode::Memory(Memory::Load(access) | Memory::Store(access) | Memory::Atomic { access, .. }) => {
                access.order
            }
            Opcode::Memory(Memory::Fence(order)) => order,
            _ => Order::default(),
        }
    }

    /// Its shape and types, if it multiplies matrices.
    pub fn matrix(&self) -> Option<MatrixOp> {
        match &self.opcode {
            Opcode::Matrix(Matrix::Multiply(product)) => {
                let [result, a, b, _] = product.fragments;
                let [m, n, k] = [b.shape.m, b.shape.n, b.shape.k].map(|extent| extent as u16);
                let (input, accumulator, sparse) =
                    (matrix_type(a.element), matrix_type(result.element), product.sparse.is_some());
                Some(MatrixOp { m, n, k, input, accumulator, sparse, ..MatrixOp::default() })
            }
            Opcode::Warpgroup(Warpgroup::Multiply(product)) => Some(MatrixOp {
                m: WARPGROUP_ROWS as u16,
                n: product.columns as u16,
                k: product.depth() as u16,
                input: matrix_type(product.left),
                accumulator: matrix_type(product.sum),
                sparse: product.sparse.is_some(),
                warpgroup: true,
                a_in_shared: product.left_in_shared,
            }),
            _ => None,
        }
    }
}

fn matrix_type(element: Element) -> MatrixType {
    match element {
        Element::Float(Format::F16) => MatrixType::F16,
        Element::Float(Format::BF16) => MatrixType::Bf16,
        Element::Float(Format::TF32) => MatrixType::Tf32,
        Element::Float(Format::F32) => MatrixType::F32,
        Element::Float(_) => MatrixType::Fp8,
        Element::Double => MatrixType::F64,
        Element::Integer { bits: 1, .. } => MatrixType::B1,
        Element::Integer { bits: 4, .. } => MatrixType::I4,
        Element::Integer { bits: 8, .. } => MatrixType::I8,
        Element::Integer { .. } => MatrixType::I32,
    }
}

fn of_integer(integer: Integer, has_addend: bool) -> OpClass {
    let operation = match integer {
        Integer::Add { .. }
        | Integer::Subtract { .. }
        | Integer::Paired { operation: Paired::Add | Paired::Subtract, .. }
        | Integer::Chained(Chained::Add | Chained::Subtract) => Arithmetic::Add,
        Integer::Multiply { .. } | Integer::MultiplyWide if !has_addend => Arithmetic::Multiply,
        Integer::Multiply { .. } | Integer::MultiplyWide | Integer::Chained(_) => Arithmetic::MultiplyAdd,
        Integer::Multiply24 { .. } if !has_addend => Arithmetic::Multiply24,
        Integer::Multiply24 { .. } => Arithmetic::MultiplyAdd24,
        Integer::Divide | Integer::Remainder => Arithmetic::Divide,
        Integer::Extreme { .. } | Integer::Paired { .. } => Arithmetic::MinMax,
        Integer::Absolute
        | Integer::Negate
        | Integer::AbsoluteDifference
        | Integer::DotBytes
        | Integer::DotHalves(_) => return OpClass::Simple,
    };
    OpClass::Arithmetic(operation, NumberKind::Integer)
}

fn of_float(float: Float, ty: Type) -> OpClass {
    let kind = match ty {
        Type::F32 => NumberKind::Single,
        Type::F64 => NumberKind::Double,
        _ => NumberKind::Half,
    };
    let operation = match float {
        Float::Arithmetic(FloatArithmetic::Add | FloatArithmetic::Subtract, _) => Arithmetic::Add,
        Float::Arithmetic(FloatArithmetic::Multiply, _) => Arithmetic::Multiply,
        Float::Arithmetic(..) => Arithmetic::MultiplyAdd,
        Float::Divide(_) | Float::Approximate { function: Approximation::Divide, .. } => Arithmetic::Divide,
        Float::Extreme(_) => Arithmetic::MinMax,
        Float::Reciprocal(_) | Float::Root(_) | Float::Approximate { .. } => return OpClass::Special(kind),
        Float::Absolute { .. } | Float::Negate { .. } | Float::CopySign | Float::Test(_) => {
            return OpClass::Simple;
        }
    };
    OpClass::Arithmetic(operation, kind)
}

fn of_memory(memory: &Memory) -> OpClass {
    match memory {
        Memory::Load(_) => OpClass::Load,
        Memory::Store(_) => OpClass::Store,
        Memory::Atomic { returns: true, .. } => OpClass::Atomic,
        Memory::Atomic { returns: false, .. } => OpClass::Reduction,
        Memory::Fence(_) => OpClass::Fence,
        Memory::ProxyFence => OpClass::ProxyFence,
        Memory::Prefetch { level, .. } => OpClass::Prefetch(*level),
    }
}

fn of_copy(copy: &AsyncCopy) -> OpClass {
    match *copy {
        AsyncCopy::Copy { .. } => OpClass::AsyncCopy,
        AsyncCopy::Commit => OpClass::AsyncCommit,
        AsyncCopy::Wait(groups) => OpClass::AsyncWait(groups),
    }
}

fn of_mbarrier(action: &MbarrierAction) -> OpClass {
    match action {
        MbarrierAction::Init => OpClass::Store,
        MbarrierAction::Arrive { .. } => OpClass::Atomic,
        MbarrierAction::ArriveAfterCopies | MbarrierAction::ExpectBytes | MbarrierAction::CompleteBytes => {
            OpClass::Reduction
        }
        MbarrierAction::Test { .. } => OpClass::Load,
    }
}

fn of_control(control: &Control) -> OpClass {
    match control {
        Control::Branch { .. } | Control::Switch { .. } => OpClass::Branch,
        Control::Call(call) if matches!(call.callee, Some(Callee::Builtin(Builtin::Runtime(_)))) => {
            OpClass::DeviceRuntime
        }
        Control::Call(_) => OpClass::Call,
        Control::Return => OpClass::Return,
        Control::Exit => OpClass::Exit,
        Control::Barrier { .. } => OpClass::Barrier,
        Control::Trap | Control::Sleep => OpClass::Simple,
    }
}
