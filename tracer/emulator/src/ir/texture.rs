//! Instructions on textures and surfaces.
//!
//! A *place* is five sources: the handle, the layer and three coordinates, with zeros for those not given.

use warpreel_formats::trace::CacheOperator;

use super::Fold;
use crate::texture::Geometry;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Texture {
    /// `channels, resident? = place, level, six gradients?, three offsets?`
    Fetch(Fetch),
    /// `values? = place, values?`
    Surface(Surface),
    /// `size = handle, level`
    Query { of_surface: bool, axis: u8 },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fetch {
    pub geometry: Geometry,
    /// Whether coordinates and level are integers, which name one texel whatever the sampler says.
    pub direct: bool,
    /// Whether such coordinates stop at the edge, as they do when a level is given.
    pub clamps: bool,
    pub has_gradients: bool,
    pub has_offsets: bool,
    /// The channel that `tld4` takes from each of four texels.
    pub gathered: Option<u8>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Surface {
    pub action: SurfaceAction,
    pub boundary: Boundary,
    /// Whether x counts texels and values are converted, and not bytes moved as they are.
    pub formatted: bool,
    pub element: warpreel_ptx::Type,
    pub count: u8,
    pub cache: CacheOperator,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum SurfaceAction {
    Load,
    Store,
    Reduce(Fold),
}

/// What happens outside a surface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Boundary {
    Trap,
    Clamp,
    Zero,
}
