//! Encodes values in postcard's compact binary format, in which state is stored, and decodes them.

use std::io::Write;

use postcard::ser_flavors::Flavor;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, ErrorKind, Result};

/// Encodes a value as bytes.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    append(value, &mut bytes)?;
    Ok(bytes)
}

/// Encodes a value at the end of `bytes`.
pub fn append<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) -> Result<()> {
    postcard::serialize_with_flavor(value, Appender(bytes)).map_err(encoding_error::<T>)
}

/// Postcard's output for a vector. State is mostly small numbers, and this stores each without a call of `memcpy`.
struct Appender<'a>(&'a mut Vec<u8>);

impl Flavor for Appender<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match bytes {
            &[byte] => self.0.push(byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// Encodes a value into a writer, flushes that, and returns it. An error does not tell why the writer has failed.
#[inline]
pub fn encode_into<T: Serialize + ?Sized, W: Write>(value: &T, writer: W) -> Result<W> {
    postcard::to_io(value, writer).map_err(encoding_error::<T>)
}

fn encoding_error<T: ?Sized>(cause: postcard::Error) -> Error {
    let message = format!("cannot store a {}: {cause}", std::any::type_name::<T>());
    Error::new(ErrorKind::Checkpoint, message)
}

/// Decodes a value that [`encode`] wrote. Any bytes after it are ignored.
pub fn decode<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T> {
    decode_next(&mut bytes)
}

/// Decodes the value at the start of `bytes`, and advances `bytes` past it.
pub(super) fn decode_next<'a, T: serde::Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(|cause| {
        Error::new(
            ErrorKind::Checkpoint,
            format!("cannot read a stored {}: {cause}", std::any::type_name::<T>()),
        )
    })?;
    *bytes = rest;
    Ok(value)
}

/// Appends `payload` with a length prefix, so that [`decode_next`] reads it back as a `&[u8]`.
pub(super) fn append_bytes(payload: &[u8], bytes: &mut Vec<u8>) -> Result<()> {
    append(&payload.len(), bytes)?;
    bytes.extend_from_slice(payload);
    Ok(())
}
