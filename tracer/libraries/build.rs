//! Tells the `warpreel` crate's build script where this crate is, to compile it into the CUDA shim.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=source={}", std::env::var("CARGO_MANIFEST_DIR").expect("Cargo sets it"));
}
