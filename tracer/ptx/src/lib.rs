//! PTX text to a checked program with its control flow.
//!
//! [`parse`] checks the grammar and resolves every name, but knows no instruction's meaning. So a module
//! with an instruction that the emulator lacks still loads, and only the kernels that use it are refused.

#![cfg(feature = "code")]

mod dominators;
mod error;
mod flow;
mod instruction;
mod limits;
mod liveness;
mod module;
mod parse;
mod types;

pub use error::ParseError;
pub use flow::{Block, ControlFlow, Transfer};
pub use instruction::{Address, Base, Guard, Image, Immediate, Instruction, Location, Operand};
pub use liveness::estimate_registers;
pub use module::{
    Function, FunctionId, Initializer, LaunchBounds, Linkage, Module, Parameter, Register, RegisterId,
    Relocation, Symbol, Target, Variable, VariableId,
};
pub use parse::parse;
pub use types::{StateSpace, Type, TypeKind};
