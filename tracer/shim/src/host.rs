//! The program's own memory, and what the system knows about its process.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::fs::FileExt;

pub(crate) const PAGE_BYTES: u64 = 4096;

/// An address in the program's memory, which the program answers for.
///
/// Safe code cannot make one from a number: it arrives as an argument of a C function, and CUDA's contract
/// obliges the caller to keep valid whatever that call reaches through it. So its methods are safe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(crate) struct Pointer(u64);

impl Pointer {
    /// # Safety
    ///
    /// All that is reached through the result must be valid memory at the time.
    pub(crate) unsafe fn new(address: u64) -> Self {
        Self(address)
    }

    pub(crate) fn address(self) -> u64 {
        self.0
    }

    pub(crate) fn is_null(self) -> bool {
        self.0 == 0
    }

    /// A later place in the same object.
    pub(crate) fn offset(self, bytes: u64) -> Self {
        Self(self.0.saturating_add(bytes))
    }

    /// Lends the next `bytes` bytes.
    pub(crate) fn with_bytes<T>(self, bytes: u64, read: impl FnOnce(&[u8]) -> T) -> T {
        if bytes == 0 {
            return read(&[]);
        }
        // SAFETY: the program named this range in a CUDA call that reads it.
        read(unsafe { std::slice::from_raw_parts(self.0 as *const u8, bytes as usize) })
    }

    /// Lends the next `bytes` bytes for writing.
    pub(crate) fn with_bytes_mut<T>(self, bytes: u64, write: impl FnOnce(&mut [u8]) -> T) -> T {
        if bytes == 0 {
            return write(&mut []);
        }
        // SAFETY: the program named this range in a CUDA call that writes it.
        write(unsafe { std::slice::from_raw_parts_mut(self.0 as *mut u8, bytes as usize) })
    }

    /// A copy of the next `N` bytes.
    pub(crate) fn array<const N: usize>(self) -> [u8; N] {
        self.with_bytes(N as u64, |bytes| std::array::from_fn(|index| bytes[index]))
    }

    pub(crate) fn write(self, data: &[u8]) {
        self.with_bytes_mut(data.len() as u64, |target| target.copy_from_slice(data));
    }

    /// The pointer that is stored here.
    pub(crate) fn follow(self) -> Self {
        Self(u64::from_le_bytes(self.array()))
    }

    /// The C string here.
    pub(crate) fn text(self) -> String {
        // SAFETY: the program passed this as a terminated string.
        unsafe { CStr::from_ptr(self.0 as *const _) }.to_string_lossy().into_owned()
    }

    /// Whether the process has memory in all of the next `bytes` bytes.
    pub(crate) fn is_mapped(self, bytes: u64) -> bool {
        let start = self.0 / PAGE_BYTES * PAGE_BYTES;
        let Some(end) = self.0.checked_add(bytes.max(1)) else { return false };
        // SAFETY: on Linux an asynchronous msync only checks the range.
        unsafe { libc::msync(start as *mut _, (end - start) as usize, libc::MS_ASYNC) == 0 }
    }
}

/// Tells which pages the process has touched.
pub(crate) struct PageTable(File);

impl PageTable {
    pub(crate) fn open() -> io::Result<Self> {
        File::open("/proc/self/pagemap").map(Self)
    }

    /// Whether each of `pages` pages from `address` on is in the table.
    pub(crate) fn present(&self, address: u64, pages: u64) -> io::Result<Vec<bool>> {
        let mut entries = vec![[0; 8]; pages as usize];
        self.0.read_exact_at(entries.as_flattened_mut(), address / PAGE_BYTES * 8)?;
        Ok(entries.iter().map(|entry| entry[7] & 0x80 != 0).collect())
    }

    /// Takes whole pages out of the table until they are next touched.
    ///
    /// # Safety
    ///
    /// They must belong to a shared mapping, which keeps their contents.
    pub(crate) unsafe fn forget(address: u64, bytes: u64) {
        // SAFETY: the caller vouches that no contents are lost.
        unsafe { libc::madvise(address as *mut _, bytes as usize, libc::MADV_DONTNEED) };
    }
}

/// What the system has counted of the calling thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ThreadCounts {
    /// How often it gave up its core to wait for something.
    pub sleeps: i64,
    pub page_faults: i64,
}

impl ThreadCounts {
    pub(crate) fn now() -> Self {
        let mut usage = MaybeUninit::<libc::rusage>::zeroed();
        // SAFETY: the call fills the struct, which is valid as zeros too.
        let usage = unsafe {
            libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
            usage.assume_init()
        };
        Self { sleeps: usage.ru_nvcsw, page_faults: usage.ru_minflt + usage.ru_majflt }
    }
}

/// The system's name for the calling thread.
pub(crate) fn thread_id() -> libc::pthread_t {
    // SAFETY: this has no conditions.
    unsafe { libc::pthread_self() }
}

/// Writes to the C library's standard output, so that it keeps its place among the program's `printf`s.
pub(crate) fn print(text: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: `text` is readable for its length, and the C library owns and locks the stream.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}
