//! OpenGL buffers that kernels share. A buffer is copied to the device at each map, and back at each unmap.

mod opengl;

use std::collections::BTreeMap;
use std::sync::Mutex;

use self::opengl::OpenGl;
use crate::api::abi::aliases;
use crate::api::abi::{In, Out, entry_points};
use crate::api::runtime::{call, only_device};
use crate::context::{Call, Context, Memcpy, Place, Side, Stream, memory, streams, transfers};
use crate::error::{Error, Result, ensure, valid};
use crate::host::Pointer;
use crate::process::lock;

const READ_ONLY: u32 = 1;
const WRITE_DISCARD: u32 = 2;

/// Graphics resources are numbered from here. The older calls use the buffer's own name, which is below.
const FIRST_RESOURCE: u64 = 1 << 32;

static REGISTERED: Mutex<BTreeMap<u64, Shared>> = Mutex::new(BTreeMap::new());

/// A registered buffer.
#[derive(Clone, Copy)]
struct Shared {
    buffer: u32,
    flags: u32,
    /// Its copy on the device, which stays in place between maps.
    address: u64,
    bytes: u64,
    is_mapped: bool,
}

impl Shared {
    fn map(&mut self, stream: Stream) -> Result {
        ensure(!self.is_mapped, Error::AlreadyMapped)?;
        let (context, data) = (Context::live()?, OpenGl::current()?.read(self.buffer)?);
        if data.len() as u64 != self.bytes {
            memory::free(context, self.address)?;
            (self.address, self.bytes) = (memory::allocate(context, data.len() as u64)?, data.len() as u64);
        }
        // SAFETY: the copy below has ended before `data` is dropped.
        let from = Place::flat(unsafe { Pointer::new(data.as_ptr() as u64) }, Side::Host);
        let to = Place::Device(self.address);
        transfers::memcpy(context, Memcpy::flat(to, from, self.bytes), Call::Async(stream))?;
        streams::synchronize(context, stream).map(|()| self.is_mapped = true)
    }

    fn unmap(&mut self, stream: Stream) -> Result {
        ensure(self.is_mapped, Error::NotMapped)?;
        if self.flags != READ_ONLY {
            let (context, mut data) = (Context::live()?, vec![0u8; self.bytes as usize]);
            // SAFETY: the copy below has ended before `data` is read.
            let to = Place::flat(unsafe { Pointer::new(data.as_mut_ptr() as u64) }, Side::Host);
            let from = Place::Device(self.address);
            transfers::memcpy(context, Memcpy::flat(to, from, self.bytes), Call::Async(stream))?;
            streams::synchronize(context, stream)?;
            OpenGl::current()?.write(self.buffer, &data)?;
        }
        self.is_mapped = false;
        Ok(())
    }
}

fn with_shared<T>(handle: u64, access: impl FnOnce(&mut Shared) -> Result<T>) -> Result<T> {
    access(lock(&REGISTERED).get_mut(&handle).ok_or(Error::InvalidResourceHandle)?)
}

fn register(buffer: u32, flags: u32) -> Result<Shared> {
    valid(flags <= WRITE_DISCARD)?;
    OpenGl::current()?.size_of(buffer)?;
    Ok(Shared { buffer, flags, address: 0, bytes: 0, is_mapped: false })
}

fn unregister(handle: u64) -> Result {
    let shared = lock(&REGISTERED).remove(&handle).ok_or(Error::InvalidResourceHandle)?;
    memory::free(Context::live()?, shared.address)
}

fn set_flags(handle: u64, flags: u32) -> Result {
    valid(flags <= WRITE_DISCARD)?;
    with_shared(handle, |shared| {
        ensure(!shared.is_mapped, Error::AlreadyMapped).map(|()| shared.flags = flags)
    })
}

fn map_buffer(pointer: Out<u64>, bytes: Out<u64>, buffer: u32, stream: Stream) -> Result {
    with_shared(buffer.into(), |shared| {
        shared.map(stream)?;
        bytes.offer(shared.bytes);
        pointer.set(shared.address)
    })
}

fn unmap_buffer(buffer: u32, stream: Stream) -> Result {
    with_shared(buffer.into(), |shared| shared.unmap(stream))
}

entry_points! { via call;
    fn cudaGLSetGLDevice(device: i32) {
        only_device(device)?;
        ensure(!Context::started().is_some_and(Context::is_in_use), Error::SetOnActiveProcess)
    }

    fn cudaGLGetDevices(count: Out<u32>, devices: Out<i32>, capacity: u32, _list: u32) {
        OpenGl::current()?;
        count.set(1).and(devices.set_all(&[0][..capacity.min(1) as usize]))
    }

    fn cudaGLRegisterBufferObject(buffer: u32) {
        register(buffer, 0).map(|shared| _ = lock(&REGISTERED).entry(buffer.into()).or_insert(shared))
    }

    fn cudaGLUnregisterBufferObject(buffer: u32) { unregister(buffer.into()) }
    fn cudaGLSetBufferObjectMapFlags(buffer: u32, flags: u32) { set_flags(buffer.into(), flags) }
    fn cudaGLMapBufferObject(pointer: Out<u64>, buffer: u32) { map_buffer(pointer, Out::NULL, buffer, Stream::DEFAULT) }
    fn cudaGLMapBufferObjectAsync(pointer: Out<u64>, buffer: u32, stream: Stream) { map_buffer(pointer, Out::NULL, buffer, stream) }
    fn cuGLMapBufferObject_v2(pointer: Out<u64>, bytes: Out<u64>, buffer: u32) { map_buffer(pointer, bytes, buffer, Stream::DEFAULT) }
    fn cudaGLUnmapBufferObject(buffer: u32) { unmap_buffer(buffer, Stream::DEFAULT) }
    fn cudaGLUnmapBufferObjectAsync(buffer: u32, stream: Stream) { unmap_buffer(buffer, stream) }

    fn cudaGraphicsGLRegisterBuffer(resource: Out<u64>, buffer: u32, flags: u32) {
        let (shared, mut registered) = (register(buffer, flags)?, lock(&REGISTERED));
        let handle = registered.keys().next_back().map_or(0, |last| last + 1).max(FIRST_RESOURCE);
        resource.set(handle).map(|()| _ = registered.insert(handle, shared))
    }

    fn cudaGraphicsUnregisterResource(resource: u64) { unregister(resource) }
    fn cudaGraphicsResourceSetMapFlags(resource: u64, flags: u32) { set_flags(resource, flags) }

    fn cudaGraphicsMapResources | cuGraphicsMapResources_ptsz(count: u32, resources: In<u64>, stream: Stream) {
        (0..count as usize).try_for_each(|index| with_shared(resources.at(index)?, |shared| shared.map(stream)))
    }

    fn cudaGraphicsUnmapResources | cuGraphicsUnmapResources_ptsz(count: u32, resources: In<u64>, stream: Stream) {
        (0..count as usize).try_for_each(|index| with_shared(resources.at(index)?, |shared| shared.unmap(stream)))
    }

    fn cudaGraphicsResourceGetMappedPointer(pointer: Out<u64>, bytes: Out<u64>, resource: u64) {
        let shared = with_shared(resource, |shared| ensure(shared.is_mapped, Error::NotMapped).map(|()| *shared))?;
        bytes.offer(shared.bytes);
        pointer.set(shared.address)
    }
}

aliases! {
    cuGLCtxCreate_v2 = cuCtxCreate_v2;
    cuGLGetDevices_v2 = cudaGLGetDevices;
    cuGLRegisterBufferObject = cudaGLRegisterBufferObject;
    cuGLSetBufferObjectMapFlags = cudaGLSetBufferObjectMapFlags;
    cuGLUnmapBufferObject = cudaGLUnmapBufferObject;
    cuGLUnregisterBufferObject = cudaGLUnregisterBufferObject;
    cuGraphicsGLRegisterBuffer = cudaGraphicsGLRegisterBuffer;
    cuGraphicsMapResources = cudaGraphicsMapResources;
    cuGraphicsResourceGetMappedPointer_v2 = cudaGraphicsResourceGetMappedPointer;
    cuGraphicsResourceSetMapFlags = cudaGraphicsResourceSetMapFlags;
    cuGraphicsResourceSetMapFlags_v2 = cudaGraphicsResourceSetMapFlags;
    cuGraphicsUnmapResources = cudaGraphicsUnmapResources;
    cuGraphicsUnregisterResource = cudaGraphicsUnregisterResource;
}
