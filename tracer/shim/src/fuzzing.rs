//! Ways into private parsers, which exist only in the build that `fuzz/run` makes.

use crate::image::Image;
use crate::worker::checkpoint::file::{Reader, Stored};
use crate::worker::checkpoint::memory::{Layout, Patch};
use crate::worker::checkpoint::steps::Step;
use crate::worker::checkpoint::{Effects, Header};

/// Reads a fat binary, and unpacks its PTX and cubins.
pub fn fat_binary(bytes: &[u8]) {
    drop(Image::from_bytes(bytes));
}

/// Decodes a checkpoint's first value as each stored type. In a resume the program decides which comes next.
pub fn checkpoint(file: &[u8]) {
    fn first<T: Stored>(file: &[u8]) -> Option<T> {
        Reader::from_bytes(file.to_vec()).ok()?.value().ok()
    }
    drop((
        first::<Header>(file),
        first::<Option<Patch>>(file),
        first::<Layout>(file),
        first::<Effects>(file),
    ));
    drop(first::<Step>(file).map(|step| step.to_string()));
}
