//! How an instruction reads its coordinates.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    /// Coordinates, without the layer.
    pub axes: usize,
    pub layered: bool,
    pub cube: bool,
}
