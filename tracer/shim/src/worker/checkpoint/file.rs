//! The bytes of a checkpoint: a magic number, a version, one zstd stream, and a hash of all that.
//!
//! The stream holds values, each with its length, and runs of raw data whose length the reader knows.
//! It is written and read as the program goes, so a long history costs no memory.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Cursor, Read, Seek, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

const MAGIC: [u8; 8] = *b"WARPCKPT";
/// Values have their fields by name. So a stored type, the emulator's included, can gain a field that has a
/// default, and any other change to one needs a new version.
const VERSION: u32 = 2;
const PREAMBLE_BYTES: usize = MAGIC.len() + size_of::<u32>();
/// The largest value. The biggest real one is the state of all running blocks.
const MAX_VALUE_BYTES: usize = 256 << 20;
const COMPRESSION_LEVEL: i32 = 1;

/// Why a checkpoint cannot be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error("it is not a warpreel checkpoint")]
    Foreign,
    #[error(
        "it has checkpoint format {0}, from a newer version of warpreel; this one reads up to format {VERSION}"
    )]
    Newer(u32),
    #[error("it is damaged or cut short")]
    Damaged,
    #[error("{0}")]
    Io(#[from] io::Error),
}

/// A value in a checkpoint.
pub(crate) trait Stored: DeserializeOwned {
    /// What format 1 has in its place.
    type Format1: DeserializeOwned;

    fn migrate(old: Self::Format1) -> Result<Self, FileError>;
}

fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).map_err(io::Error::other)?;
    Ok(bytes)
}

fn decode<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, FileError> {
    ciborium::from_reader(&mut bytes).ok().filter(|_| bytes.is_empty()).ok_or(FileError::Damaged)
}

/// The value of another type whose fields have the same names.
pub(super) fn by_name<T: DeserializeOwned>(value: &impl Serialize) -> Result<T, FileError> {
    decode(&encode(value)?)
}

/// A checkpoint in the making. It has no name until it is whole, so it never replaces a good file early.
pub(super) struct Writer(zstd::Encoder<'static, BufWriter<File>>);

impl Writer {
    pub(super) fn beside(path: &Path) -> io::Result<Self> {
        let mut file = BufWriter::new(tempfile::tempfile_in(folder_of(path))?);
        file.write_all(&MAGIC)?;
        file.write_all(&VERSION.to_le_bytes())?;
        zstd::Encoder::new(file, COMPRESSION_LEVEL).map(Self)
    }

    pub(super) fn value(&mut self, value: &impl Serialize) -> io::Result<()> {
        let bytes = encode(value)?;
        if bytes.len() > MAX_VALUE_BYTES {
            return Err(io::Error::other(format!(
                "the running blocks take more than {MAX_VALUE_BYTES} bytes"
            )));
        }
        self.0.write_all(&(bytes.len() as u32).to_le_bytes())?;
        self.0.write_all(&bytes)
    }

    pub(super) fn raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    pub(super) fn finish(self, path: &Path) -> io::Result<()> {
        let mut draft = self.0.finish()?.into_inner()?;
        draft.rewind()?;
        let hash = blake3::Hasher::new().update_reader(&draft)?.finalize();
        draft.write_all(hash.as_bytes())?;
        draft.rewind()?;
        // It holds the program's data, so it keeps a temporary file's mode: for its owner alone.
        let mut named = tempfile::NamedTempFile::new_in(folder_of(path))?;
        io::copy(&mut draft, named.as_file_mut())?;
        named.as_file().sync_all()?;
        named.persist(path).map(drop).map_err(|failure| failure.error)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

/// A checkpoint whose hash has been checked.
pub(crate) struct Reader {
    stream: BufReader<zstd::Decoder<'static, Cursor<Vec<u8>>>>,
    version: u32,
}

impl Reader {
    pub(super) fn open(path: &Path) -> Result<Self, FileError> {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        (&mut file).take(PREAMBLE_BYTES as u64).read_to_end(&mut bytes)?;
        check_preamble(&bytes)?;
        file.read_to_end(&mut bytes)?;
        Self::from_bytes(bytes)
    }

    pub(crate) fn from_bytes(mut bytes: Vec<u8>) -> Result<Self, FileError> {
        let version = check_preamble(&bytes)?;
        let (hashed, hash) = bytes.split_last_chunk::<{ blake3::OUT_LEN }>().ok_or(FileError::Damaged)?;
        if blake3::hash(hashed) != *hash && !cfg!(fuzzing) {
            return Err(FileError::Damaged);
        }
        bytes.truncate(hashed.len());
        let mut stream = Cursor::new(bytes);
        stream.set_position(PREAMBLE_BYTES as u64);
        Ok(Self { stream: BufReader::new(zstd::Decoder::with_buffer(stream)?), version })
    }

    pub(crate) fn value<T: Stored>(&mut self) -> Result<T, FileError> {
        let mut length = [0; 4];
        self.raw(&mut length)?;
        let (length, mut bytes) = (u32::from_le_bytes(length) as usize, Vec::new());
        if length > MAX_VALUE_BYTES {
            return Err(FileError::Damaged);
        }
        (&mut self.stream).take(length as u64).read_to_end(&mut bytes).map_err(|_| FileError::Damaged)?;
        if self.version > 1 {
            return decode(&bytes);
        }
        match bincode::serde::decode_from_slice(
            &bytes,
            bincode::config::standard().with_limit::<MAX_VALUE_BYTES>(),
        ) {
            Ok((value, used)) if used == length => T::migrate(value),
            _ => Err(FileError::Damaged),
        }
    }

    pub(crate) fn raw(&mut self, into: &mut [u8]) -> Result<(), FileError> {
        self.stream.read_exact(into).map_err(|_| FileError::Damaged)
    }
}

/// Gives the version.
fn check_preamble(bytes: &[u8]) -> Result<u32, FileError> {
    let version =
        bytes.strip_prefix(&MAGIC).ok_or(FileError::Foreign)?.first_chunk().ok_or(FileError::Damaged)?;
    match u32::from_le_bytes(*version) {
        known @ 1..=VERSION => Ok(known),
        0 => Err(FileError::Damaged),
        newer => Err(FileError::Newer(newer)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    impl Stored for (String, u64) {
        type Format1 = Self;

        fn migrate(old: Self) -> Result<Self, FileError> {
            Ok(old)
        }
    }

    fn sample() -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("sample.ckpt");
        let mut writer = Writer::beside(&path).unwrap();
        writer.value(&("saxpy", 7u64)).unwrap();
        writer.raw(&(0..=255).collect::<Vec<u8>>()).unwrap();
        assert!(!path.exists());
        writer.finish(&path).unwrap();
        std::fs::read(path).unwrap()
    }

    #[test]
    fn values_and_data_come_back() {
        let (mut reader, mut data) = (Reader::from_bytes(sample()).unwrap(), [0; 256]);
        assert_eq!(reader.value::<(String, u64)>().unwrap(), ("saxpy".into(), 7));
        reader.raw(&mut data).unwrap();
        assert_eq!(data[255], 255);
        assert!(matches!(reader.value::<(String, u64)>(), Err(FileError::Damaged)));
    }

    #[test]
    fn a_newer_format_is_refused_by_name() {
        let mut bytes = sample();
        bytes[MAGIC.len()] += 1;
        assert!(
            Reader::from_bytes(bytes)
                .is_err_and(|error| error.to_string().contains("format 3, from a newer version"))
        );
    }

    #[test]
    fn every_truncation_is_detected() {
        let bytes = sample();
        assert!((0..bytes.len()).all(|length| Reader::from_bytes(bytes[..length].to_vec()).is_err()));
    }

    #[test]
    fn every_one_of_ten_thousand_changes_is_detected() {
        let bytes = sample();
        let config = ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            cases: 10_000,
            ..ProptestConfig::default()
        };
        proptest!(config, |(at in 0..bytes.len(), flipped in 1..=u8::MAX)| {
            let mut changed = bytes.clone();
            changed[at] ^= flipped;
            prop_assert!(Reader::from_bytes(changed).is_err());
        });
    }
}
