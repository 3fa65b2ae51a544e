//! cuBLASLt's descriptors. Each is a row of attributes in memory that the program holds.

use crate::blas::entry::entry_points;
use crate::blas::status::{Result, Status, lacking, null, require};
use crate::pointer::Pointer;

/// One field of a descriptor.
#[derive(Clone, Copy)]
pub(super) struct Attribute {
    id: u32,
    name: &'static str,
    bytes: usize,
    /// Where it lies. One that lies nowhere can only be zero, since it asks for something that we lack.
    offset: Option<usize>,
    default: i64,
}

/// Declares a descriptor's attributes as constants, and a table of them.
macro_rules! attributes {
    ($table:ident { $($id:literal $name:ident: $bytes:literal $(at $offset:literal = $default:expr)?;)* }) => {
        $(pub(super) const $name: Attribute = {
            let lacked = Attribute { id: $id, name: stringify!($name), bytes: $bytes, offset: None, default: 0 };
            Attribute { $(offset: Some($offset), default: $default,)? ..lacked }
        };)*
        const $table: &[Attribute] = &[$($name),*];
    };
}

/// A data type that is that of D, until it is set.
pub(super) const LIKE_OUTPUT: i64 = -1;

attributes! { LAYOUT {
    0 TYPE: 4 at 0 = 0;
    1 ORDER: 4 at 4 = 0;
    2 ROWS: 8 at 8 = 0;
    3 COLS: 8 at 16 = 0;
    4 LD: 8 at 24 = 0;
    5 BATCH_COUNT: 4 at 32 = 1;
    6 STRIDED_BATCH_OFFSET: 8 at 40 = 0;
    7 PLANE_OFFSET: 8;
    8 BATCH_MODE: 4 at 36 = 0;
}}

attributes! { MATMUL {
    0 COMPUTE_TYPE: 4 at 0 = 0;
    1 SCALE_TYPE: 4 at 4 = 0;
    2 POINTER_MODE: 4 at 8 = 0;
    3 TRANSA: 4 at 12 = 0;
    4 TRANSB: 4 at 16 = 0;
    5 TRANSC: 4 at 20 = 0;
    6 FILL_MODE: 4 at 24 = 2;
    7 EPILOGUE: 4 at 28 = 1;
    8 BIAS_POINTER: 8 at 32 = 0;
    10 BIAS_BATCH_STRIDE: 8 at 40 = 0;
    11 EPILOGUE_AUX_POINTER: 8 at 48 = 0;
    12 EPILOGUE_AUX_LD: 8 at 56 = 0;
    13 EPILOGUE_AUX_BATCH_STRIDE: 8 at 64 = 0;
    14 ALPHA_VECTOR_BATCH_STRIDE: 8;
    15 SM_COUNT_TARGET: 4 at 72 = 0;
    17 A_SCALE_POINTER: 8;
    18 B_SCALE_POINTER: 8;
    19 C_SCALE_POINTER: 8;
    20 D_SCALE_POINTER: 8;
    21 AMAX_D_POINTER: 8;
    22 EPILOGUE_AUX_DATA_TYPE: 4 at 76 = LIKE_OUTPUT;
    23 EPILOGUE_AUX_SCALE_POINTER: 8;
    24 EPILOGUE_AUX_AMAX_POINTER: 8;
    25 FAST_ACCUM: 1 at 84 = 0;
    26 BIAS_DATA_TYPE: 4 at 80 = LIKE_OUTPUT;
    31 A_SCALE_MODE: 4;
    32 B_SCALE_MODE: 4;
    33 C_SCALE_MODE: 4;
    34 D_SCALE_MODE: 4;
    35 EPILOGUE_AUX_SCALE_MODE: 4;
    36 D_OUT_SCALE_POINTER: 8;
    37 D_OUT_SCALE_MODE: 4;
    38 EMULATION_DESCRIPTOR: 8;
    39 ALPHA_BATCH_STRIDE: 8;
    40 BETA_BATCH_STRIDE: 8;
    41 BATCH_INVARIANCE_FLAGS: 4;
}}

// Our kernels need no workspace and find the alignment at each call, so a preference changes nothing.
attributes! { PREFERENCE {
    0 SEARCH_MODE: 4 at 0 = 0;
    1 MAX_WORKSPACE_BYTES: 8 at 8 = 0;
    3 REDUCTION_SCHEME_MASK: 4 at 4 = 7;
    5 MIN_ALIGNMENT_A_BYTES: 4 at 16 = 256;
    6 MIN_ALIGNMENT_B_BYTES: 4 at 20 = 256;
    7 MIN_ALIGNMENT_C_BYTES: 4 at 24 = 256;
    8 MIN_ALIGNMENT_D_BYTES: 4 at 28 = 256;
    9 MAX_WAVES_COUNT: 4 at 32 = 0;
    12 IMPL_MASK: 8 at 40 = -1;
}}

// Only the first means anything here: our kernels do not split the depth among blocks, and have no options.
attributes! { ALGORITHM {
    0 ALGORITHM_ID: 4 at 0 = 0;
    1 TILE_ID: 4 at 4 = 0;
    2 SPLITK_NUM: 4 at 8 = 0;
    3 REDUCTION_SCHEME: 4 at 12 = 0;
    4 CTA_SWIZZLING: 4 at 16 = 0;
    5 CUSTOM_OPTION: 4 at 20 = 0;
    6 STAGES_ID: 4 at 24 = 0;
    7 INNER_SHAPE_ID: 2 at 28 = 0;
    8 CLUSTER_SHAPE_ID: 2 at 30 = 0;
}}

/// What `Create` allocates. Programs may copy a descriptor whole, and the largest in NVIDIA's header has this size.
type Storage = [u64; 32];

/// A pointer to a descriptor of any kind.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Descriptor(Pointer);

impl Descriptor {
    pub(super) fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// An attribute as a signed number.
    pub(super) fn get(self, attribute: Attribute) -> Result<i64> {
        let read = |offset| self.0.plus(offset).read(attribute.bytes).ok_or_else(|| null("a descriptor"));
        let unused = 64 - 8 * attribute.bytes;
        Ok((attribute.offset.map_or(Ok(0), read)? << unused) as i64 >> unused)
    }

    /// An attribute that is one of an enum's values.
    pub(super) fn code(self, attribute: Attribute) -> Result<u32> {
        self.get(attribute).map(|code| code as u32)
    }

    fn find(self, table: &[Attribute], id: u32) -> Result<Attribute> {
        require!(!self.is_null(), "the descriptor is null");
        let unknown = || Status::InvalidValue.because(format!("the descriptor has no attribute {id}"));
        table.iter().copied().find(|attribute| attribute.id == id).ok_or_else(unknown)
    }

    fn set_from(self, table: &[Attribute], id: u32, buffer: Pointer, size: usize) -> Result {
        let Attribute { name, bytes, offset, .. } = self.find(table, id)?;
        require!(size == bytes, "{name} has {bytes} bytes, and sizeInBytes is {size}");
        match (offset, buffer.read(bytes).ok_or_else(|| null("buf"))?) {
            (Some(offset), value) => {
                self.0.plus(offset).write_number(value, bytes).ok_or_else(|| null("the descriptor"))
            }
            (None, 0) => Ok(()),
            (None, _) => Err(lacking(format_args!("what the attribute {name} asks for"))),
        }
    }

    /// With a size of zero, this only tells the attribute's size.
    fn copy_to(self, table: &[Attribute], id: u32, buffer: Pointer, size: usize, written: Pointer) -> Result {
        let attribute @ Attribute { name, bytes, .. } = self.find(table, id)?;
        let told = written.write_number(bytes as u64, 8);
        if size == 0 {
            return told.ok_or_else(|| null("sizeWritten"));
        }
        require!(size == bytes, "{name} has {bytes} bytes, and sizeInBytes is {size}");
        buffer.write_number(self.get(attribute)? as u64, bytes).ok_or_else(|| null("buf"))
    }
}

/// A new descriptor's bytes: the defaults, but for `given`.
fn fresh(table: &[Attribute], given: &[(Attribute, i64)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (attribute, value) in
        table.iter().map(|&attribute| (attribute, attribute.default)).chain(given.iter().copied())
    {
        let Some(offset) = attribute.offset else { continue };
        bytes.resize(bytes.len().max(offset + attribute.bytes), 0);
        bytes[offset..][..attribute.bytes].copy_from_slice(&value.to_le_bytes()[..attribute.bytes]);
    }
    bytes
}

fn fresh_layout(code: u32, rows: i64, columns: i64, leading: i64) -> Vec<u8> {
    fresh(LAYOUT, &[(TYPE, code.into()), (ROWS, rows), (COLS, columns), (LD, leading)])
}

fn fresh_matmul(compute: u32, scale: u32) -> Vec<u8> {
    fresh(MATMUL, &[(COMPUTE_TYPE, compute.into()), (SCALE_TYPE, scale.into())])
}

fn create(result: Pointer, mut bytes: Vec<u8>) -> Result {
    require!(!result.is_null(), "the place for the descriptor is null");
    bytes.resize(size_of::<Storage>(), 0);
    let words: Storage = std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
    result.write_number(Box::into_raw(Box::new(words)) as u64, 8);
    Ok(())
}

fn initialize(place: Pointer, room: usize, bytes: &[u8]) -> Result {
    if room < bytes.len() {
        return Err(Status::AllocFailed
            .because(format!("the descriptor needs {} bytes, and has {room}", bytes.len())));
    }
    place.write(bytes).ok_or_else(|| null("the descriptor"))
}

entry_points! {
    fn cublasLtMatrixLayoutCreate(result: Pointer, code: u32, rows: i64, columns: i64, leading: i64) {
        create(result, fresh_layout(code, rows, columns, leading))
    }

    fn cublasLtMatrixLayoutInit_internal(place: Pointer, room: usize, code: u32, rows: i64, columns: i64, leading: i64) {
        initialize(place, room, &fresh_layout(code, rows, columns, leading))
    }

    fn cublasLtMatmulDescCreate(result: Pointer, compute: u32, scale: u32) { create(result, fresh_matmul(compute, scale)) }

    fn cublasLtMatmulDescInit_internal(place: Pointer, room: usize, compute: u32, scale: u32) {
        initialize(place, room, &fresh_matmul(compute, scale))
    }

    fn cublasLtMatmulPreferenceCreate(result: Pointer) { create(result, fresh(PREFERENCE, &[])) }
    fn cublasLtMatmulPreferenceInit_internal(place: Pointer, room: usize) { initialize(place, room, &fresh(PREFERENCE, &[])) }

    fn cublasLtMatrixLayoutDestroy | cublasLtMatmulDescDestroy | cublasLtMatmulPreferenceDestroy(descriptor: *mut Storage) {
        // SAFETY: the caller vouches that `create` made it, and gives it up.
        drop((!descriptor.is_null()).then(|| unsafe { Box::from_raw(descriptor) }));
        Ok(())
    }

    fn cublasLtMatrixLayoutSetAttribute(layout: Descriptor, id: u32, buffer: Pointer, size: usize) {
        layout.set_from(LAYOUT, id, buffer, size)
    }

    fn cublasLtMatmulDescSetAttribute(matmul: Descriptor, id: u32, buffer: Pointer, size: usize) {
        matmul.set_from(MATMUL, id, buffer, size)
    }

    fn cublasLtMatmulPreferenceSetAttribute(preference: Descriptor, id: u32, buffer: Pointer, size: usize) {
        preference.set_from(PREFERENCE, id, buffer, size)
    }

    fn cublasLtMatmulAlgoConfigSetAttribute(algorithm: Descriptor, id: u32, buffer: Pointer, size: usize) {
        algorithm.set_from(ALGORITHM, id, buffer, size)
    }

    fn cublasLtMatmulAlgoConfigGetAttribute(algorithm: Descriptor, id: u32, buffer: Pointer, size: usize, written: Pointer) {
        algorithm.copy_to(ALGORITHM, id, buffer, size, written)
    }

    fn cublasLtMatrixLayoutGetAttribute(layout: Descriptor, id: u32, buffer: Pointer, size: usize, written: Pointer) {
        layout.copy_to(LAYOUT, id, buffer, size, written)
    }

    fn cublasLtMatmulDescGetAttribute(matmul: Descriptor, id: u32, buffer: Pointer, size: usize, written: Pointer) {
        matmul.copy_to(MATMUL, id, buffer, size, written)
    }

    fn cublasLtMatmulPreferenceGetAttribute(preference: Descriptor, id: u32, buffer: Pointer, size: usize, written: Pointer) {
        preference.copy_to(PREFERENCE, id, buffer, size, written)
    }
}
