//! Allocating linear memory, and asking about pointers.

use super::{after_init, contexts, in_context};
use crate::api::abi::{In, Out, entry_points};
use crate::context::{Allocation, Context, MemoryKind, memory};
use crate::error::{Error, Result, valid};

/// CUDA's numbers for where memory is.
pub(super) const ON_HOST: u32 = 1;
pub(super) const ON_DEVICE: u32 = 2;

const HOST_POINTER: u32 = 4;
const DEVICE_ORDINAL: u32 = 9;
const READ_WRITE: u32 = 3;

/// The value of a pointer's attribute, in the width that CUDA gives it.
enum Answer {
    Word(u32),
    Address(u64),
}

impl Answer {
    fn store(self, place: Out<u64>) -> Result {
        match self {
            Self::Word(value) => place.cast().set(value),
            Self::Address(value) => place.set(value),
        }
    }

    /// What the attribute is for memory that CUDA does not know.
    fn for_ordinary_memory(id: u32, pointer: u64) -> Result<Self> {
        Ok(match id {
            HOST_POINTER => Self::Address(pointer),
            DEVICE_ORDINAL => Self::Word(-2i32 as u32),
            1 | 3 | 7 | 11 | 12 | 14 | 17..=20 => Self::Address(0),
            2 | 6 | 8 | 10 | 13 | 15 | 16 | 21 => Self::Word(0),
            _ => return Err(Error::InvalidValue),
        })
    }

    fn for_allocation(id: u32, pointer: u64, allocation: &Allocation) -> Result<Self> {
        let kind = allocation.kind;
        let is_managed = matches!(kind, MemoryKind::Managed | MemoryKind::ManagedVariable);
        Ok(match id {
            1 => Self::Address(contexts::current().unwrap_or(contexts::PRIMARY)),
            2 => Self::Word(if kind.is_host_visible() && !is_managed { ON_HOST } else { ON_DEVICE }),
            3 => Self::Address(pointer),
            HOST_POINTER => Self::Address(if kind.is_host_visible() { pointer } else { 0 }),
            7 | 20 => Self::Address(allocation.id),
            8 => Self::Word(is_managed.into()),
            DEVICE_ORDINAL => Self::Word(0),
            11 | 19 => Self::Address(allocation.address),
            12 | 18 => Self::Address(allocation.bytes),
            13 => Self::Word(1), // Mapped.
            16 => Self::Word(READ_WRITE),
            17 => Self::Address(if let MemoryKind::Pooled(pool) = kind { pool.0 } else { 0 }),
            _ => Self::for_ordinary_memory(id, pointer)?,
        })
    }
}

entry_points! { via after_init;
    fn cuPointerGetAttribute(answer: Out<u64>, id: u32, pointer: u64) {
        let allocation = memory::find(Context::live()?, pointer).ok_or(Error::InvalidValue)?;
        valid(id != HOST_POINTER || allocation.kind.is_host_visible())?;
        Answer::for_allocation(id, pointer, &allocation)?.store(answer)
    }

    fn cuPointerGetAttributes(count: u32, ids: In<u32>, answers: In<Out<u64>>, pointer: u64) {
        let allocation = memory::find(Context::live()?, pointer);
        (0..count as usize).try_for_each(|index| {
            let answer = match &allocation {
                Some(allocation) => Answer::for_allocation(ids.at(index)?, pointer, allocation),
                None => Answer::for_ordinary_memory(ids.at(index)?, pointer),
            };
            answer?.store(answers.at(index)?)
        })
    }

    fn cuMemFree_v2(address: u64) { memory::free(Context::live()?, address) }
    fn cuMemFreeHost(address: u64) { memory::free_host(Context::live()?, address) }
}

entry_points! { via in_context;
    fn cuMemAlloc_v2(address: Out<u64>, bytes: u64) {
        valid(bytes > 0)?;
        address.required()?.set(memory::allocate(Context::live()?, bytes)?)
    }

    fn cuMemAllocPitch_v2(address: Out<u64>, pitch: Out<u64>, row_bytes: u64, rows: u64, element_bytes: u32) {
        valid(row_bytes > 0 && rows > 0 && matches!(element_bytes, 4 | 8 | 16) && !address.is_null() && !pitch.is_null())?;
        let rows = memory::allocate_pitched(Context::live()?, row_bytes, rows)?;
        address.set(rows.0).and(pitch.set(rows.1))
    }

    fn cuMemAllocManaged(address: Out<u64>, bytes: u64, flags: u32) {
        valid(bytes > 0)?;
        address.required()?.set(memory::allocate_managed(Context::live()?, bytes, flags)?)
    }

    fn cuMemAllocHost_v2(address: Out<u64>, bytes: u64) { address.required()?.set(memory::allocate_host(Context::live()?, bytes, 0)?) }

    fn cuMemGetAddressRange_v2(base: Out<u64>, bytes: Out<u64>, pointer: u64) {
        let allocation = memory::find(Context::live()?, pointer).ok_or(Error::SymbolNotFound)?;
        base.offer(allocation.address);
        bytes.offer(allocation.bytes);
        Ok(())
    }

    /// The one attribute that can be set asks for copies that are synchronous, which changes no result here.
    fn cuPointerSetAttribute(_value: u64, id: u32, pointer: u64) {
        valid(id == 6 && memory::find(Context::live()?, pointer).is_some())
    }
}
