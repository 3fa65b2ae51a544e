//! Encoding tensor maps. The emulator knows their bits and their rules.

use warpreel_emulator::tensor_map::{Pixels, Tensor, TensorMap};

use super::after_init;
use crate::api::abi::{In, Out, entry_points};
use crate::error::{Error, Result};
use crate::process;

/// The arguments that describe the tensor, which are the same for both encoders.
struct Arguments {
    rank: u32,
    sizes: In<u64>,
    strides: In<u64>,
    steps: In<u32>,
    scalars: Tensor,
}

impl Arguments {
    /// Reads the arrays, once the rank is known to be one that the map can have.
    fn read(self, call: &str, least_rank: usize) -> Result<Tensor> {
        let rank = self.rank as usize;
        TensorMap::check_rank(rank, least_rank).map_err(|why| refuse(call, &why))?;
        Ok(Tensor {
            sizes: array(call, "globalDim", self.sizes, rank)?,
            strides: array(call, "globalStrides", self.strides, rank - 1)?,
            steps: array(call, "elementStrides", self.steps, rank)?,
            ..self.scalars
        })
    }
}

/// The driver refuses a null array even if it needs no element.
fn array<T: Copy>(call: &str, name: &str, array: In<T>, count: usize) -> Result<Vec<T>> {
    if array.is_null() { Err(refuse(call, &format!("{name} is null"))) } else { array.to_vec(count) }
}

fn refuse(call: &str, why: &str) -> Error {
    process::tell_once(format_args!("{call} fails: {why}"));
    Error::InvalidValue
}

fn deliver(call: &str, out: Out<TensorMap>, map: std::result::Result<TensorMap, String>) -> Result {
    out.set(map.map_err(|why| refuse(call, &why))?).map_err(|_| refuse(call, "tensorMap is null"))
}

entry_points! { via after_init;
    fn cuTensorMapEncodeTiled(
        out: Out<TensorMap>, data_type: u32, rank: u32, address: u64, sizes: In<u64>, strides: In<u64>, tile: In<u32>,
        steps: In<u32>, interleave: u32, swizzle: u32, promotion: u32, fill: u32,
    ) {
        const CALL: &str = "cuTensorMapEncodeTiled";
        let scalars = Tensor { data_type, address, interleave, swizzle, promotion, fill, ..Tensor::default() };
        let tensor = Arguments { rank, sizes, strides, steps, scalars }.read(CALL, 1)?;
        deliver(CALL, out, TensorMap::tiled(&tensor, &array(CALL, "boxDim", tile, tensor.sizes.len())?))
    }

    fn cuTensorMapEncodeIm2col(
        out: Out<TensorMap>, data_type: u32, rank: u32, address: u64, sizes: In<u64>, strides: In<u64>, lower: In<i32>,
        upper: In<i32>, channels: u32, count: u32, steps: In<u32>, interleave: u32, swizzle: u32, promotion: u32, fill: u32,
    ) {
        const CALL: &str = "cuTensorMapEncodeIm2col";
        let scalars = Tensor { data_type, address, interleave, swizzle, promotion, fill, ..Tensor::default() };
        let tensor = Arguments { rank, sizes, strides, steps, scalars }.read(CALL, 3)?;
        let corner = |name, corner| array(CALL, name, corner, tensor.sizes.len() - 2);
        let (lower, upper) = (corner("pixelBoxLowerCorner", lower)?, corner("pixelBoxUpperCorner", upper)?);
        deliver(CALL, out, TensorMap::im2col(&tensor, &Pixels { lower, upper, channels, count }))
    }

    fn cuTensorMapReplaceAddress(stored: Out<TensorMap>, address: u64) {
        const CALL: &str = "cuTensorMapReplaceAddress";
        let mut map = stored.get().map_err(|_| refuse(CALL, "tensorMap is null"))?;
        deliver(CALL, stored, map.move_to(address).map(|()| map))
    }
}
