//! A text file, plain or compressed, a line at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::{AccelSimError, tracez};

/// The line of a bulk copy has an address for each element.
const MAX_LINE_BYTES: u64 = 4 << 20;
/// Enough for `xz -9`.
const MAX_XZ_MEMORY: u64 = 256 << 20;

/// The lines of a text file that are not empty, trimmed.
pub struct Lines {
    reader: Box<dyn BufRead>,
    path: PathBuf,
    number: u64,
    text: String,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self, AccelSimError> {
        let open = || -> io::Result<Box<dyn BufRead>> {
            if !path.metadata()?.is_file() {
                return Err(io::Error::other("this is not a regular file"));
            }
            if path.extension().is_some_and(|extension| extension == "tracez") {
                return Ok(Box::new(BufReader::new(tracez::Text::open(path)?)));
            }
            let file = BufReader::new(File::open(path)?);
            if path.extension().is_none_or(|extension| extension != "xz") {
                return Ok(Box::new(file));
            }
            let xz =
                liblzma::stream::Stream::new_stream_decoder(MAX_XZ_MEMORY, liblzma::stream::CONCATENATED)?;
            Ok(Box::new(BufReader::new(liblzma::bufread::XzDecoder::new_stream(file, xz))))
        };
        let reader = open().map_err(|error| AccelSimError::Io(path.into(), error))?;
        Ok(Self { reader, path: path.into(), number: 0, text: String::new() })
    }

    /// Moves to the next line, and returns whether there is one.
    pub fn advance(&mut self) -> Result<bool, AccelSimError> {
        loop {
            self.text.clear();
            self.number += 1;
            match (&mut self.reader).take(MAX_LINE_BYTES).read_line(&mut self.text) {
                Ok(0) => return Ok(false),
                Ok(bytes) if bytes as u64 == MAX_LINE_BYTES => {
                    return Err(self.error(format!("a line is longer than {MAX_LINE_BYTES} bytes")));
                }
                Ok(_) if self.current().is_empty() => {}
                Ok(_) => return Ok(true),
                Err(error) => return Err(self.error(error.to_string())),
            }
        }
    }

    pub fn current(&self) -> &str {
        self.text.trim_start_matches('\u{feff}').trim_ascii()
    }

    pub fn error(&self, problem: impl Into<String>) -> AccelSimError {
        AccelSimError::Syntax { path: self.path.clone(), line: self.number, problem: problem.into() }
    }

    /// Moves to the next line, which must be `what`.
    pub fn expect<T>(
        &mut self,
        what: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, AccelSimError> {
        if !self.advance()? {
            return Err(self.error(format!("the file ends where {what} should be; it was cut short")));
        }
        parse(self.current()).ok_or_else(|| self.error(format!("expected {what}")))
    }
}
