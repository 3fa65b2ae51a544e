//! Arrays, and the texture and surface objects over them.

use warpreel_emulator::texture::{ChannelKind, Sampler, TexelFormat};

use super::in_context;
use crate::api::abi::{In, Out, entry_points};
use crate::api::runtime::textures::{
    FormatDescription, ResourceDescription, TextureDescription, ViewDescription,
};
use crate::context::{Array, ArrayShape, Context, Mipmap, Resource, View, arrays, textures};
use crate::error::{Result, valid};
use crate::process::unsupported;

/// The driver's numbers for the kind and bytes of a channel.
const FORMATS: [(u32, ChannelKind, u8); 8] = [
    (0x01, ChannelKind::Unsigned, 1),
    (0x02, ChannelKind::Unsigned, 2),
    (0x03, ChannelKind::Unsigned, 4),
    (0x08, ChannelKind::Signed, 1),
    (0x09, ChannelKind::Signed, 2),
    (0x0a, ChannelKind::Signed, 4),
    (0x10, ChannelKind::Float, 2),
    (0x20, ChannelKind::Float, 4),
];

const READ_AS_INTEGER: u32 = 1;
const NORMALIZED_COORDINATES: u32 = 2;
const SRGB: u32 = 0x10;
const DISABLE_TRILINEAR_OPTIMIZATION: u32 = 0x20;
const SEAMLESS_CUBEMAP: u32 = 0x40;

/// A channel's format and the number of channels.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Format {
    pub code: u32,
    pub channels: u32,
}

impl FormatDescription for Format {
    fn read(self) -> Result<TexelFormat> {
        let known = FORMATS.iter().find(|&&(code, ..)| code == self.code);
        let &(_, kind, channel_bytes) =
            known.ok_or_else(|| unsupported(format_args!("the array format {:#x}", self.code)))?;
        valid(matches!(self.channels, 1 | 2 | 4))?;
        Ok(TexelFormat { kind, channels: self.channels as u8, channel_bytes })
    }
}

impl From<TexelFormat> for Format {
    fn from(format: TexelFormat) -> Self {
        let known =
            FORMATS.iter().find(|&&(_, kind, bytes)| (kind, bytes) == (format.kind, format.channel_bytes));
        Self { code: known.map_or(0, |&(code, ..)| code), channels: format.channels.into() }
    }
}

/// A `CUDA_ARRAY_DESCRIPTOR`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Shape2D {
    pub(super) extent: [u64; 2],
    pub(super) format: Format,
}

/// A `CUDA_ARRAY3D_DESCRIPTOR`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Shape3D {
    extent: [u64; 3],
    format: Format,
    flags: u32,
}

impl Shape3D {
    fn read(self) -> Result<ArrayShape> {
        Ok(ArrayShape { format: self.format.read()?, extent: self.extent, flags: self.flags })
    }
}

/// The start of a `CUDA_TEXTURE_DESC`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Sampling {
    pub address_modes: [u32; 3],
    pub filter: u32,
    pub flags: u32,
    pub max_anisotropy: u32,
    pub mipmap_filter: u32,
    pub level_bias: f32,
    pub level_range: [f32; 2],
    pub border: [u32; 4],
}

impl Sampling {
    /// The way to sample `resource`. Unless a flag says otherwise, small integers read as floats.
    pub(crate) fn sampler_for(&self, resource: Resource) -> Result<Sampler> {
        let context = Context::live()?;
        let format = match resource {
            Resource::Array(array) => arrays::shape_of(context, array)?.format,
            Resource::Mipmap(mipmap) => {
                arrays::shape_of(context, arrays::mipmap_level(context, mipmap, 0)?)?.format
            }
            Resource::Linear { format, .. } | Resource::Pitched { format, .. } => format,
        };
        let Self {
            address_modes,
            filter,
            flags,
            max_anisotropy,
            mipmap_filter,
            level_bias,
            level_range,
            border,
        } = *self;
        let is_small_integer = format.kind != ChannelKind::Float && format.channel_bytes <= 2;
        let description = TextureDescription {
            address_modes,
            filter,
            border,
            max_anisotropy,
            mipmap_filter,
            level_bias,
            level_range,
            normalized_read: (is_small_integer && flags & READ_AS_INTEGER == 0).into(),
            normalized_coordinates: flags & NORMALIZED_COORDINATES,
            srgb: flags & SRGB,
            disable_trilinear_optimization: flags & DISABLE_TRILINEAR_OPTIMIZATION,
            seamless_cubemap: flags & SEAMLESS_CUBEMAP,
        };
        description.sampler()
    }
}

entry_points! { via in_context;
    fn cuArrayCreate_v2(array: Out<Array>, shape: In<Shape2D>) {
        let Shape2D { extent: [width, height], format } = shape.get()?;
        let shape = Shape3D { extent: [width, height, 0], format, flags: 0 };
        array.required()?.set(arrays::create(Context::live()?, shape.read()?)?)
    }

    fn cuArray3DCreate_v2(array: Out<Array>, shape: In<Shape3D>) {
        array.required()?.set(arrays::create(Context::live()?, shape.get()?.read()?)?)
    }

    fn cuMipmappedArrayCreate(mipmap: Out<Mipmap>, shape: In<Shape3D>, levels: u32) {
        mipmap.required()?.set(arrays::create_mipmap(Context::live()?, shape.get()?.read()?, levels)?)
    }

    fn cuArrayGetDescriptor_v2(shape: Out<Shape2D>, array: Array) {
        let ArrayShape { format, extent: [width, height, depth], .. } = arrays::shape_of(Context::live()?, array)?;
        valid(depth == 0).and_then(|()| shape.set(Shape2D { extent: [width, height], format: format.into() }))
    }

    fn cuArray3DGetDescriptor_v2(shape: Out<Shape3D>, array: Array) {
        let ArrayShape { format, extent, flags } = arrays::shape_of(Context::live()?, array)?;
        shape.set(Shape3D { extent, format: format.into(), flags })
    }

    fn cuTexObjectCreate(texture: Out<View>, resource: In<ResourceDescription<Format>>, sampling: In<Sampling>, view: In<ViewDescription>) {
        let part = view.optional().map(ViewDescription::subresource).transpose()?;
        let resource = resource.get()?.resource()?;
        texture.required()?.set(textures::create(Context::live()?, resource, sampling.get()?.sampler_for(resource)?, part)?)
    }

    fn cuSurfObjectCreate(surface: Out<View>, resource: In<ResourceDescription<Format>>) {
        surface.required()?.set(textures::create_surface(Context::live()?, resource.get()?.resource()?)?)
    }

    fn cuTexObjectGetResourceDesc(resource: Out<ResourceDescription<Format>>, view: View) {
        resource.set(ResourceDescription::of(textures::info(Context::live()?, view)?.resource))
    }
}

crate::api::abi::aliases! {
    cuSurfObjectGetResourceDesc = cuTexObjectGetResourceDesc;
}
