//! Accel-Sim's `.tracez`, which holds each warp's lines in zstd chunks, read as the text that it stands for.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::path::Path;

use zstd::bulk::Decompressor;

const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_DICTIONARY_BYTES: u32 = 16 << 20;
const MAX_CHUNK_BYTES: u32 = 256 << 20;

pub struct Text {
    index: BufReader<File>,
    chunks: BufReader<File>,
    decompressor: Decompressor<'static>,
    blocks_left: u32,
    /// The next warp of the open block, and how many it has.
    warps: Option<(u32, u32)>,
    chunks_left: u32,
    pending: Cursor<Vec<u8>>,
}

fn damaged(what: &str) -> io::Error {
    io::Error::other(format!("the .tracez is damaged or cut short: {what}"))
}

fn bytes<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes).map(|()| bytes).map_err(|_| damaged("it ends too soon"))
}

fn number(file: &mut impl Read) -> io::Result<u32> {
    bytes(file).map(u32::from_le_bytes)
}

fn stretch(file: &mut impl Read, length: u32, most: u32) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(length.min(most).into()).read_to_end(&mut bytes)?;
    if bytes.len() == length as usize { Ok(bytes) } else { Err(damaged("a part has an impossible length")) }
}

impl Text {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (mut chunks, mut index) = (BufReader::new(File::open(path)?), BufReader::new(File::open(path)?));
        let mut header = Vec::new();
        (&mut chunks).take(MAX_HEADER_BYTES).read_until(0, &mut header)?;
        if header.pop() != Some(0) {
            return Err(damaged("its header has no end"));
        }
        let keys = header.split(|&byte| byte == b'\n').take_while(|line| !line.starts_with(b"#"));
        let header = [keys.collect::<Vec<_>>().join(&b'\n'), b"\n#\n".to_vec()].concat();
        let (dictionary_bytes, _usual_chunk) = (number(&mut chunks)?, number(&mut chunks)?);
        let dictionary = stretch(&mut chunks, dictionary_bytes, MAX_DICTIONARY_BYTES)?;

        let end = index.seek(SeekFrom::End(-8))?;
        let start = u64::from_le_bytes(bytes(&mut index)?);
        index.seek(SeekFrom::Start(start.min(end)))?;
        Ok(Self {
            decompressor: Decompressor::with_dictionary(&dictionary)?,
            blocks_left: if start < end {
                number(&mut index)?
            } else {
                return Err(damaged("it has no index"));
            },
            index,
            chunks,
            warps: None,
            chunks_left: 0,
            pending: Cursor::new(header),
        })
    }

    /// The next piece of text; an empty one at the end.
    fn next_piece(&mut self) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        match self.warps {
            _ if self.chunks_left > 0 => out = self.next_chunk()?,
            Some((warp, count)) if warp < count => {
                self.warps = Some((warp + 1, count));
                writeln!(out, "warp = {warp}\ninsts = {}", self.open_warp()?)?;
            }
            Some(_) => {
                self.warps = None;
                writeln!(out, "#END_TB")?;
            }
            None if self.blocks_left > 0 => {
                self.blocks_left -= 1;
                writeln!(out, "#BEGIN_TB")?;
                for key in ["thread block", "cluster id", "cluster cta"] {
                    let index = &mut self.index;
                    writeln!(out, "{key} = {},{},{}", number(index)?, number(index)?, number(index)?)?;
                }
                writeln!(out, "cluster rank = {}", number(&mut self.index)?)?;
                self.warps = Some((0, number(&mut self.index)?));
            }
            None => {}
        }
        Ok(out)
    }

    /// Returns the count of its lines.
    fn open_warp(&mut self) -> io::Result<u32> {
        let counts = (number(&mut self.index)?, number(&mut self.index)?);
        let offset = u64::from_le_bytes(bytes(&mut self.index)?);
        self.index.seek_relative(4 * i64::from(counts.1))?;
        // If warps could share their chunks, a small file could stand for endless text.
        let gap = offset.checked_sub(self.chunks.stream_position()?).and_then(|gap| i64::try_from(gap).ok());
        self.chunks.seek_relative(gap.ok_or_else(|| damaged("its warps are out of order"))?)?;
        if (number(&mut self.chunks)?, number(&mut self.chunks)?) != counts {
            return Err(damaged("a warp is not as the index says"));
        }
        self.chunks_left = counts.1;
        Ok(counts.0)
    }

    fn next_chunk(&mut self) -> io::Result<Vec<u8>> {
        self.chunks_left -= 1;
        let length = number(&mut self.chunks)?;
        let frame = stretch(&mut self.chunks, length, MAX_CHUNK_BYTES)?;
        let size = zstd::zstd_safe::get_frame_content_size(&frame).ok().flatten();
        let size = size
            .filter(|&size| size <= MAX_CHUNK_BYTES.into())
            .ok_or_else(|| damaged("a chunk has no possible size"))?;
        let mut text = self
            .decompressor
            .decompress(&frame, size as usize)
            .map_err(|error| damaged(&error.to_string()))?;
        text.push(b'\n');
        Ok(text)
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.pending.fill_buf()?.is_empty() {
            self.pending = Cursor::new(self.next_piece()?);
        }
        self.pending.read(buffer)
    }
}
