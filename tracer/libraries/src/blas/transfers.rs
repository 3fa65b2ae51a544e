//! Copying vectors and matrices between the host and the device.

use super::entry::{routines, wide};
use super::status::{Result, Status, require};
use crate::driver::{self, Device, Stream};
use crate::pointer::Pointer;

/// Copies `columns` of `rows` elements. Each side is an address and a leading dimension. With no stream, it waits.
fn copy([rows, columns, bytes]: [i64; 3], sides: [(Pointer, i64); 2], stream: Option<Stream>) -> Result {
    require!(rows >= 0 && columns >= 0, "a size is negative");
    require!(bytes > 0, "elemSize is {bytes}, which is not positive");
    for (_, leading) in sides {
        require!(leading > 0, "an increment or a leading dimension is {leading}, which is not positive");
    }
    if rows == 0 || columns == 0 {
        return Ok(());
    }
    let size = |elements: i64| (elements as u64).saturating_mul(bytes as u64);
    let [from, to] = sides.map(|(address, leading)| [address.address(), size(leading)]);
    let queue = stream.unwrap_or_default();
    let copied =
        Device::current().and_then(|_| match columns == 1 || sides.iter().all(|side| side.1 == rows) {
            true => driver::copy(to[0], from[0], size(rows).saturating_mul(columns as u64), queue),
            false => driver::copy_lines(to, from, size(rows), columns as u64, queue),
        });
    let copied = copied.and_then(|()| if stream.is_none() { driver::synchronize(queue) } else { Ok(()) });
    copied.map_err(|error| Status::MappingError.because(error.to_string()))
}

routines! {
    fn cublasSetVector<> | cublasGetVector<> (n: Int, bytes: Int, from: Pointer, inc_from: Int, to: Pointer, inc_to: Int) {
        copy([1, n, bytes].map(wide), [(from, wide(inc_from)), (to, wide(inc_to))], None)
    }

    fn cublasSetVectorAsync<> | cublasGetVectorAsync<> (
        n: Int, bytes: Int, from: Pointer, inc_from: Int, to: Pointer, inc_to: Int, stream: Stream,
    ) {
        copy([1, n, bytes].map(wide), [(from, wide(inc_from)), (to, wide(inc_to))], Some(stream))
    }

    fn cublasSetMatrix<> | cublasGetMatrix<> (
        rows: Int, columns: Int, bytes: Int, from: Pointer, ld_from: Int, to: Pointer, ld_to: Int,
    ) {
        copy([rows, columns, bytes].map(wide), [(from, wide(ld_from)), (to, wide(ld_to))], None)
    }

    fn cublasSetMatrixAsync<> | cublasGetMatrixAsync<> (
        rows: Int, columns: Int, bytes: Int, from: Pointer, ld_from: Int, to: Pointer, ld_to: Int, stream: Stream,
    ) {
        copy([rows, columns, bytes].map(wide), [(from, wide(ld_from)), (to, wide(ld_to))], Some(stream))
    }
}
