//! Texture and surface objects.

use warpreel_emulator::texture::{AddressMode, ChannelKind, Filter, Sampler, TexelFormat};

use super::arrays::ChannelFormat;
use super::{call, context};
use crate::api::abi::{In, Out, entry_points};
use crate::context::{Array, Mipmap, Resource, Subresource, View, textures};
use crate::error::{Error, Result};
use crate::process::unsupported;

/// In the order of CUDA's numbers.
const ADDRESS_MODES: [AddressMode; 4] =
    [AddressMode::Wrap, AddressMode::Clamp, AddressMode::Mirror, AddressMode::Border];
const FILTERS: [Filter; 2] = [Filter::Point, Filter::Linear];
/// The channels of the view formats from 1 on, each of which comes with one, two and four of them.
const VIEW_CHANNELS: [(ChannelKind, u8); 8] = {
    use ChannelKind::{Float, Signed, Unsigned};
    [
        (Unsigned, 1),
        (Signed, 1),
        (Unsigned, 2),
        (Signed, 2),
        (Unsigned, 4),
        (Signed, 4),
        (Float, 2),
        (Float, 4),
    ]
};

/// The way in which an API describes a texel.
pub(crate) trait FormatDescription: Copy + Default + From<TexelFormat> {
    fn read(self) -> Result<TexelFormat>;
}

impl FormatDescription for ChannelFormat {
    fn read(self) -> Result<TexelFormat> {
        self.texel()
    }
}

impl From<TexelFormat> for ChannelFormat {
    fn from(format: TexelFormat) -> Self {
        Self::of(format)
    }
}

/// The start of `cudaResourceDesc` or `CUDA_RESOURCE_DESC`, laid out as the largest member of its union.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct ResourceDescription<F = ChannelFormat> {
    kind: u32,
    /// An array, a mipmap or an address.
    handle: u64,
    format: F,
    /// The size in bytes, or the width, height and pitch.
    sizes: [u64; 3],
}

/// `cudaTextureDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct TextureDescription {
    pub address_modes: [u32; 3],
    pub filter: u32,
    pub normalized_read: u32,
    pub srgb: u32,
    pub border: [u32; 4],
    pub normalized_coordinates: u32,
    pub max_anisotropy: u32,
    pub mipmap_filter: u32,
    pub level_bias: f32,
    pub level_range: [f32; 2],
    pub disable_trilinear_optimization: u32,
    pub seamless_cubemap: u32,
}

/// The start of `cudaResourceViewDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct ViewDescription {
    format: u32,
    extent: [u64; 3],
    levels: [u32; 2],
    layers: [u32; 2],
}

fn numbered<T: Copy>(choices: &[T], number: u32) -> Result<T> {
    choices.get(number as usize).copied().ok_or(Error::InvalidValue)
}

fn number_of<T: PartialEq>(choices: &[T], choice: T) -> u32 {
    choices.iter().position(|candidate| *candidate == choice).unwrap_or_default() as u32
}

impl<F: FormatDescription> ResourceDescription<F> {
    pub(crate) fn resource(self) -> Result<Resource> {
        let (address, [width, height, pitch]) = (self.handle, self.sizes);
        Ok(match self.kind {
            0 => Resource::Array(Array(self.handle)),
            1 => Resource::Mipmap(Mipmap(self.handle)),
            2 => Resource::Linear { address, format: self.format.read()?, bytes: self.sizes[0] },
            3 => Resource::Pitched { address, format: self.format.read()?, width, height, pitch },
            _ => return Err(Error::InvalidValue),
        })
    }

    pub(crate) fn of(resource: Resource) -> Self {
        let (kind, handle, format, sizes) = match resource {
            Resource::Array(array) => (0, array.0, None, [0; 3]),
            Resource::Mipmap(mipmap) => (1, mipmap.0, None, [0; 3]),
            Resource::Linear { address, format, bytes } => (2, address, Some(format), [bytes, 0, 0]),
            Resource::Pitched { address, format, width, height, pitch } => {
                (3, address, Some(format), [width, height, pitch])
            }
        };
        Self { kind, handle, format: format.map(F::from).unwrap_or_default(), sizes }
    }
}

impl TextureDescription {
    pub(crate) fn sampler(self) -> Result<Sampler> {
        let [x, y, z] = self.address_modes.map(|mode| numbered(&ADDRESS_MODES, mode));
        Ok(Sampler {
            address_modes: [x?, y?, z?],
            max_anisotropy: self.max_anisotropy,
            filter: numbered(&FILTERS, self.filter)?,
            normalized_coordinates: self.normalized_coordinates != 0,
            normalized_read: numbered(&[false, true], self.normalized_read)?,
            srgb: self.srgb != 0,
            border: self.border,
            mipmap_filter: numbered(&FILTERS, self.mipmap_filter)?,
            level_bias: self.level_bias,
            level_range: self.level_range,
            seamless_cubemap: self.seamless_cubemap != 0 && super::version::linked() >= 12_000,
        })
    }

    pub(crate) fn of(sampler: Sampler) -> Self {
        Self {
            address_modes: sampler.address_modes.map(|mode| number_of(&ADDRESS_MODES, mode)),
            filter: number_of(&FILTERS, sampler.filter),
            normalized_read: sampler.normalized_read.into(),
            srgb: sampler.srgb.into(),
            border: sampler.border,
            normalized_coordinates: sampler.normalized_coordinates.into(),
            max_anisotropy: sampler.max_anisotropy,
            mipmap_filter: number_of(&FILTERS, sampler.mipmap_filter),
            level_bias: sampler.level_bias,
            level_range: sampler.level_range,
            disable_trilinear_optimization: 0,
            seamless_cubemap: sampler.seamless_cubemap.into(),
        }
    }
}

impl ViewDescription {
    pub(crate) fn subresource(self) -> Result<Subresource> {
        let format = self.format.checked_sub(1).map(|index| {
            let (kind, channel_bytes) =
                numbered(&VIEW_CHANNELS, index / 3).map_err(|_| unsupported("a block-compressed texture"))?;
            Ok(TexelFormat { kind, channels: 1 << (index % 3), channel_bytes })
        });
        Ok(Subresource {
            format: format.transpose()?,
            extent: self.extent,
            levels: self.levels,
            layers: self.layers,
        })
    }

    pub(crate) fn of(Subresource { format, extent, levels, layers }: Subresource) -> Self {
        let number = |format: TexelFormat| {
            1 + 3 * number_of(&VIEW_CHANNELS, (format.kind, format.channel_bytes)) + format.channels.ilog2()
        };
        Self { format: format.map_or(0, number), extent, levels, layers }
    }
}

fn resource_of(out: Out<ResourceDescription>, view: View) -> Result {
    out.set(ResourceDescription::of(textures::info(context()?, view)?.resource))
}

entry_points! { via call;
    fn cudaCreateTextureObject(out: Out<View>, resource: In<ResourceDescription>, texture: In<TextureDescription>, view: In<ViewDescription>) {
        let subresource = view.optional().map(ViewDescription::subresource).transpose()?;
        out.required()?.set(textures::create(context()?, resource.get()?.resource()?, texture.get()?.sampler()?, subresource)?)
    }
    fn cudaDestroyTextureObject(texture: View) { textures::destroy(context()?, texture) }
    fn cudaGetTextureObjectResourceDesc(out: Out<ResourceDescription>, texture: View) { resource_of(out, texture) }
    fn cudaGetTextureObjectTextureDesc(out: Out<TextureDescription>, texture: View) {
        out.set(TextureDescription::of(textures::info(context()?, texture)?.sampler.ok_or(Error::InvalidValue)?))
    }
    fn cudaGetTextureObjectResourceViewDesc(out: Out<ViewDescription>, texture: View) {
        out.set(ViewDescription::of(textures::info(context()?, texture)?.subresource.ok_or(Error::InvalidValue)?))
    }

    fn cudaCreateSurfaceObject(out: Out<View>, resource: In<ResourceDescription>) {
        out.required()?.set(textures::create_surface(context()?, resource.get()?.resource()?)?)
    }
    fn cudaDestroySurfaceObject(surface: View) { textures::destroy(context()?, surface) }
    fn cudaGetSurfaceObjectResourceDesc(out: Out<ResourceDescription>, surface: View) { resource_of(out, surface) }
}
