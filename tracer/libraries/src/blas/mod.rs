//! cuBLAS and cuBLASLt: the entry points, their checks, and the choice of a kernel.
//!
//! Every kind of matrix product becomes one [`product::Product`]. The other calls are in `level1` and `rotations`.

mod entry;
mod handle;
mod level1;
mod level2;
mod level3;
mod lt;
mod missing;
mod product;
mod rotations;
mod status;
mod tiles;
mod transfers;
mod types;
