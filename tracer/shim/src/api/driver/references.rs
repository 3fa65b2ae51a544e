//! The texture and surface references of a module. The handle of one is its variable's address.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::arrays::{Format, Sampling, Shape2D};
use super::in_context;
use crate::api::abi::{In, Out, Text, entry_points};
use crate::api::runtime::textures::FormatDescription;
use crate::context::{Array, Context, Mipmap, Module, Resource, arrays, modules, textures};
use crate::device::TEXTURE_ALIGNMENT;
use crate::error::{Error, Result, valid};
use crate::process::lock;

static REFERENCES: Mutex<BTreeMap<u64, Reference>> = Mutex::new(BTreeMap::new());

/// A texture reference, which a program describes a field at a time and in any order.
#[derive(Clone, Copy)]
struct Reference {
    resource: Option<Resource>,
    /// The format of linear memory.
    format: Format,
    sampling: Sampling,
}

impl Default for Reference {
    fn default() -> Self {
        Self { resource: None, format: Format { code: 0x20, channels: 1 }, sampling: Sampling::default() }
    }
}

fn read(handle: u64) -> Result<Reference> {
    lock(&REFERENCES).get(&handle).copied().ok_or(Error::InvalidResourceHandle)
}

fn change(handle: u64, change: impl FnOnce(&mut Reference)) -> Result {
    let mut reference = read(handle)?;
    change(&mut reference);
    if let Some(Resource::Linear { format, .. }) = &mut reference.resource {
        *format = reference.format.read()?;
    }
    lock(&REFERENCES).insert(handle, reference);
    let Some(resource) = reference.resource else { return Ok(()) };
    let context = Context::live()?;
    match textures::bind(context, handle, resource, reference.sampling.sampler_for(resource)?) {
        // The next call may set the field that makes this one legal.
        Err(Error::InvalidFilterSetting) => textures::unbind(context, handle),
        bound => bound?,
    }
    Ok(())
}

entry_points! { via in_context;
    fn cuModuleGetTexRef(reference: Out<u64>, module: Module, name: Text) {
        let handle = modules::variable(Context::live()?, module, &name.get()?)?.address;
        lock(&REFERENCES).entry(handle).or_default();
        reference.set(handle)
    }

    fn cuModuleGetSurfRef(reference: Out<u64>, module: Module, name: Text) {
        reference.set(modules::variable(Context::live()?, module, &name.get()?)?.address)
    }

    fn cuSurfRefSetArray(reference: u64, array: Array, _flags: u32) { textures::bind_surface(Context::live()?, reference, array) }

    fn cuTexRefSetArray(handle: u64, array: Array, _flags: u32) {
        let format = Format::from(arrays::shape_of(Context::live()?, array)?.format);
        change(handle, |reference| (reference.resource, reference.format) = (Some(Resource::Array(array)), format))
    }

    fn cuTexRefSetMipmappedArray(handle: u64, mipmap: Mipmap, _flags: u32) {
        change(handle, |reference| reference.resource = Some(Resource::Mipmap(mipmap)))
    }

    fn cuTexRefSetAddress_v2(offset: Out<u64>, handle: u64, address: u64, bytes: u64) {
        let (skipped, format) = (address % TEXTURE_ALIGNMENT, read(handle)?.format.read()?);
        valid(skipped == 0 || !offset.is_null())?;
        offset.offer(skipped);
        let resource = Resource::Linear { address: address - skipped, format, bytes: bytes.saturating_add(skipped) };
        change(handle, |reference| reference.resource = Some(resource))
    }

    fn cuTexRefSetAddress2D_v3(handle: u64, shape: In<Shape2D>, address: u64, pitch: u64) {
        let Shape2D { extent: [width, height], format } = shape.get()?;
        let resource = Resource::Pitched { address, format: format.read()?, width, height, pitch };
        change(handle, |reference| reference.resource = Some(resource))
    }

    fn cuTexRefSetFormat(handle: u64, code: u32, channels: u32) {
        Format { code, channels }.read()?;
        change(handle, |reference| reference.format = Format { code, channels })
    }

    fn cuTexRefSetAddressMode(handle: u64, axis: u32, mode: u32) {
        valid(axis < 3 && mode < 4)?;
        change(handle, |reference| reference.sampling.address_modes[axis as usize] = mode)
    }

    fn cuTexRefSetBorderColor(handle: u64, color: In<[u32; 4]>) {
        let color = color.get()?;
        change(handle, |reference| reference.sampling.border = color)
    }

    fn cuTexRefSetMipmapLevelClamp(handle: u64, least: f32, greatest: f32) {
        change(handle, |reference| reference.sampling.level_range = [least, greatest])
    }

    fn cuTexRefSetFilterMode(handle: u64, mode: u32) { change(handle, |it| it.sampling.filter = mode) }
    fn cuTexRefSetMipmapFilterMode(handle: u64, mode: u32) { change(handle, |it| it.sampling.mipmap_filter = mode) }
    fn cuTexRefSetMipmapLevelBias(handle: u64, bias: f32) { change(handle, |it| it.sampling.level_bias = bias) }
    fn cuTexRefSetMaxAnisotropy(handle: u64, most: u32) { change(handle, |it| it.sampling.max_anisotropy = most) }
    fn cuTexRefSetFlags(handle: u64, flags: u32) { change(handle, |it| it.sampling.flags = flags) }
    fn cuTexRefGetFlags(flags: Out<u32>, handle: u64) { flags.set(read(handle)?.sampling.flags) }
    fn cuTexRefGetFilterMode(mode: Out<u32>, handle: u64) { mode.set(read(handle)?.sampling.filter) }

    fn cuTexRefGetAddressMode(mode: Out<u32>, handle: u64, axis: u32) {
        mode.set(*read(handle)?.sampling.address_modes.get(axis as usize).ok_or(Error::InvalidValue)?)
    }

    /// Programs of CUDA 3 and earlier name the references that a kernel uses, but every kernel sees all.
    fn cuParamSetTexRef(_function: u64, _unit: i32, handle: u64) { read(handle).map(drop) }
}

crate::api::abi::aliases! {
    cuTexRefSetAddress2D_v2 = cuTexRefSetAddress2D_v3;
}
