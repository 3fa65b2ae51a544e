//! Texture and surface references: host variables that stand for a `.texref` or `.surfref` in the PTX.

use std::collections::BTreeMap;
use std::sync::Mutex;

use warpreel_emulator::texture::TexelFormat;

use crate::api::abi::{In, Out, Text, entry_points};
use crate::api::runtime::arrays::ChannelFormat;
use crate::api::runtime::textures::TextureDescription;
use crate::api::runtime::{call, registry};
use crate::context::{Array, Context, Mipmap, Resource, memory, textures};
use crate::device::TEXTURE_ALIGNMENT;
use crate::error::{Error, Result, valid};
use crate::host::Pointer;
use crate::loader::version;
use crate::process::lock;

/// The first runtime whose `textureReference` has the fields after the format.
const FIRST_WITH_MIPMAPS: u32 = 5000;
/// The word at which those start.
const LATER_FIELDS: usize = 10;

/// By the host variable's address.
static REFERENCES: Mutex<BTreeMap<Pointer, Reference>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy)]
struct Reference {
    normalized_read: u32,
    binding: Option<Binding>,
}

#[derive(Clone, Copy)]
struct Binding {
    /// The address of the PTX's variable.
    variable: u64,
    resource: Resource,
    /// Bytes from the start of the texture to the pointer that the program bound.
    offset: u64,
}

impl Reference {
    /// Binds with the modes that the host variable holds now.
    fn bind(self, host_variable: Pointer, binding: Binding) -> Result {
        let word = |index: usize| {
            let exists = index < LATER_FIELDS || version::linked() >= FIRST_WITH_MIPMAPS;
            if exists { u32::from_le_bytes(host_variable.offset(4 * index as u64).array()) } else { 0 }
        };
        let description = TextureDescription {
            normalized_coordinates: word(0),
            filter: word(1),
            address_modes: [2, 3, 4].map(word),
            srgb: word(10),
            max_anisotropy: word(11),
            mipmap_filter: word(12),
            level_bias: f32::from_bits(word(13)),
            level_range: [14, 15].map(word).map(f32::from_bits),
            normalized_read: self.normalized_read,
            disable_trilinear_optimization: word(16),
            seamless_cubemap: 0,
            border: [0; 4],
        };
        textures::bind(Context::live()?, binding.variable, binding.resource, description.sampler()?)
    }
}

/// Makes the next launch see each reference's modes, which a program may change after binding it.
pub(crate) fn apply_texture_modes() -> Result {
    for (&host_variable, reference) in lock(&REFERENCES).iter_mut() {
        let Some(binding) = reference.binding else { continue };
        let context = Context::live()?;
        if memory::find(context, binding.variable).is_none() || !host_variable.is_mapped(1) {
            reference.binding = None; // The device was reset, or the library unloaded.
        } else if reference.bind(host_variable, binding).is_err() {
            textures::unbind(context, binding.variable); // It matters only to a kernel that uses it.
        }
    }
    Ok(())
}

fn with_reference<T>(host_variable: Pointer, access: impl FnOnce(&mut Reference) -> Result<T>) -> Result<T> {
    access(lock(&REFERENCES).get_mut(&host_variable).ok_or(Error::InvalidTexture)?)
}

fn bind(host_variable: Pointer, resource: Resource, offset: u64) -> Result {
    with_reference(host_variable, |reference| {
        let variable = registry::variable(host_variable).map_err(|_| Error::InvalidTexture)?.address;
        let binding = Binding { variable, resource, offset };
        reference.bind(host_variable, binding).map(|()| reference.binding = Some(binding))
    })
}

/// Binds linear memory from the aligned address below `pointer`, and tells the program the difference.
fn bind_linear(
    offset: Out<u64>,
    host_variable: Pointer,
    pointer: u64,
    format: In<ChannelFormat>,
    resource: impl FnOnce(u64, TexelFormat, u64) -> Resource,
) -> Result {
    with_reference(host_variable, |_| Ok(()))?;
    let skipped = pointer % TEXTURE_ALIGNMENT;
    valid(skipped == 0 || !offset.is_null())?;
    bind(host_variable, resource(pointer - skipped, format.get()?.texel()?, skipped), skipped)?;
    offset.offer(skipped);
    Ok(())
}

/// The host variable that a symbol means, which in an old program may be its name.
fn find(symbol: Pointer, unknown: Error) -> Result<Pointer> {
    let device_address = |symbol| registry::variable(symbol).map(|variable| variable.address);
    let wanted = device_address(symbol).map_err(|_| unknown)?;
    lock(&REFERENCES).keys().copied().find(|&known| device_address(known) == Ok(wanted)).ok_or(unknown)
}

fn register(binary: u64, host_variable: Pointer, name: Text, normalized_read: u32) -> Result {
    registry::__cudaRegisterVar(binary, host_variable, 0, name);
    lock(&REFERENCES).insert(host_variable, Reference { normalized_read, binding: None });
    Ok(())
}

entry_points! { via call;
    fn __cudaRegisterTexture(binary: u64, reference: Pointer, _address: u64, name: Text, _axes: i32, normalized_read: u32) {
        register(binary, reference, name, normalized_read)
    }

    fn __cudaRegisterSurface(binary: u64, reference: Pointer, _address: u64, name: Text) { register(binary, reference, name, 0) }

    /// The default size is the largest `unsigned`, which stands for the rest of the allocation.
    fn cudaBindTexture(offset: Out<u64>, reference: Pointer, pointer: u64, format: In<ChannelFormat>, bytes: u64) {
        let allocation = memory::find(Context::live()?, pointer).ok_or(Error::InvalidValue)?;
        let bytes = bytes.min(allocation.address + allocation.bytes - pointer);
        bind_linear(offset, reference, pointer, format, |address, format, skipped| {
            Resource::Linear { address, format, bytes: bytes + skipped }
        })
    }

    fn cudaBindTexture2D(
        offset: Out<u64>, reference: Pointer, pointer: u64, format: In<ChannelFormat>, width: u64, height: u64, pitch: u64,
    ) {
        bind_linear(offset, reference, pointer, format, |address, format, skipped| {
            Resource::Pitched { address, format, width: width.saturating_add(skipped / format.bytes() as u64), height, pitch }
        })
    }

    fn cudaBindTextureToArray(reference: Pointer, array: Array) { bind(reference, Resource::Array(array), 0) }
    fn cudaBindTextureToMipmappedArray(reference: Pointer, mipmap: Mipmap) { bind(reference, Resource::Mipmap(mipmap), 0) }

    fn cudaBindSurfaceToArray(reference: Pointer, array: Array) {
        let variable = registry::variable(reference).map_err(|_| Error::InvalidSurface)?;
        textures::bind_surface(Context::live()?, variable.address, array)
    }

    fn cudaUnbindTexture(reference: Pointer) {
        let (context, binding) = (Context::live()?, with_reference(reference, |reference| Ok(reference.binding.take()))?);
        binding.inspect(|binding| textures::unbind(context, binding.variable));
        Ok(())
    }

    fn cudaGetTextureAlignmentOffset(offset: Out<u64>, reference: Pointer) {
        offset.set(with_reference(reference, |reference| reference.binding.ok_or(Error::InvalidTextureBinding))?.offset)
    }

    fn cudaGetTextureReference(reference: Out<Pointer>, symbol: Pointer) { reference.set(find(symbol, Error::InvalidTexture)?) }
    fn cudaGetSurfaceReference(reference: Out<Pointer>, symbol: Pointer) { reference.set(find(symbol, Error::InvalidSurface)?) }
}
