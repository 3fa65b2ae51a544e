//! Textures and surfaces: their descriptors, and how texels are found and filtered.
//!
//! The fixed-point steps and the rounding were fitted to a Hopper GPU's results, which
//! `tests/programs/textures` holds.

mod cube;
mod descriptor;
pub(crate) mod footprint;
mod geometry;
pub(crate) mod texel;

pub use descriptor::{
    AddressMode, ChannelKind, Filter, Image, Level, Sampler, TexelFormat, Texture, Textures,
};
pub(crate) use geometry::Geometry;
