//! Arrays, mipmaps and the formats of their texels.

use warpreel_emulator::texture::{ChannelKind, TexelFormat};

use super::memory::Extent;
use super::{call, context};
use crate::api::abi::{In, Out, entry_points};
use crate::context::{Array, ArrayShape, Mipmap, arrays};
use crate::error::{Error, Result, ensure};
use crate::process::unsupported;

const KINDS: [ChannelKind; 3] = [ChannelKind::Signed, ChannelKind::Unsigned, ChannelKind::Float];
/// The kinds after these are video, normalized and block-compressed formats.
const KIND_NONE: u32 = 3;
const LAST_KIND: u32 = 31;

/// `cudaChannelFormatDesc`: the bits of each channel, and their kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct ChannelFormat {
    pub bits: [i32; 4],
    pub kind: u32,
}

impl ChannelFormat {
    pub(crate) fn texel(self) -> Result<TexelFormat> {
        if (KIND_NONE + 1..=LAST_KIND).contains(&self.kind) {
            return Err(unsupported(format_args!(
                "channel format kind {} (video, normalized or compressed)",
                self.kind
            )));
        }
        let kind = *KINDS.get(self.kind as usize).ok_or(Error::InvalidChannelDescriptor)?;
        let channels = self.bits.iter().take_while(|&&bits| bits != 0).count() as u8;
        let format = TexelFormat { kind, channels, channel_bytes: (self.bits[0] / 8) as u8 };
        let narrowest = if kind == ChannelKind::Float { 2 } else { 1 };
        let possible = matches!(channels, 1 | 2 | 4)
            && matches!(format.channel_bytes, 1 | 2 | 4)
            && format.channel_bytes >= narrowest;
        ensure(possible && Self::of(format) == self, Error::InvalidChannelDescriptor).map(|()| format)
    }

    pub(super) fn of(format: TexelFormat) -> Self {
        let bits = std::array::from_fn(|channel| {
            if channel < format.channels.into() { 8 * i32::from(format.channel_bytes) } else { 0 }
        });
        Self { bits, kind: KINDS.iter().position(|&kind| kind == format.kind).unwrap_or_default() as u32 }
    }
}

fn shape(format: In<ChannelFormat>, extent: [u64; 3], flags: u32) -> Result<ArrayShape> {
    Ok(ArrayShape { format: format.get()?.texel()?, extent, flags })
}

#[unsafe(no_mangle)]
extern "C" fn cudaCreateChannelDesc(x: i32, y: i32, z: i32, w: i32, kind: u32) -> ChannelFormat {
    ChannelFormat { bits: [x, y, z, w], kind }
}

entry_points! { via call;
    fn cudaMallocArray(out: Out<Array>, format: In<ChannelFormat>, width: u64, height: u64, flags: u32) {
        out.required()?.set(arrays::create(context()?, shape(format, [width, height, 0], flags)?)?)
    }
    fn cudaMalloc3DArray(out: Out<Array>, format: In<ChannelFormat>, extent: Extent, flags: u32) {
        out.required()?.set(arrays::create(context()?, shape(format, extent.0, flags)?)?)
    }
    fn cudaFreeArray(array: Array) { arrays::destroy(context()?, array) }
    fn cudaGetChannelDesc(out: Out<ChannelFormat>, array: Array) { out.set(ChannelFormat::of(arrays::shape_of(context()?, array)?.format)) }
    fn cudaArrayGetInfo(format: Out<ChannelFormat>, extent: Out<Extent>, flags: Out<u32>, array: Array) {
        let shape = arrays::shape_of(context()?, array)?;
        format.offer(ChannelFormat::of(shape.format));
        extent.offer(Extent(shape.extent));
        flags.offer(shape.flags);
        Ok(())
    }

    fn cudaMallocMipmappedArray(out: Out<Mipmap>, format: In<ChannelFormat>, extent: Extent, levels: u32, flags: u32) {
        out.required()?.set(arrays::create_mipmap(context()?, shape(format, extent.0, flags)?, levels)?)
    }
    fn cudaGetMipmappedArrayLevel(out: Out<Array>, mipmap: Mipmap, level: u32) { out.set(arrays::mipmap_level(context()?, mipmap, level)?) }
    fn cudaFreeMipmappedArray(mipmap: Mipmap) { arrays::destroy_mipmap(context()?, mipmap) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_two_or_four_equal_channels_make_a_texel() {
        let texel = |bits, kind| ChannelFormat { bits, kind }.texel().map(TexelFormat::bytes);
        assert_eq!((texel([16, 16, 0, 0], 2), texel([8; 4], 1)), (Ok(4), Ok(4)));
        for (bits, kind) in [
            ([8, 8, 8, 0], 1),
            ([8, 16, 0, 0], 0),
            ([8, 0, 8, 0], 0),
            ([8, 0, 0, 0], 2),
            ([0; 4], 0),
            ([32; 4], 3),
        ] {
            assert_eq!(texel(bits, kind), Err(Error::InvalidChannelDescriptor));
        }
    }
}
