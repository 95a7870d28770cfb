//! A file of the journal: [`MAGIC`], the format version, and frames that each hold some entries.
//!
//! A frame is its length, a CRC-32 of that, a CRC-32 of its body, and the body.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use super::Entry;

const MAGIC: &[u8; 16] = b"desilt  registry";
/// Changing [`Entry`] or what it holds takes a new version and a migration.
const VERSION: u32 = 1;
const HEAD_BYTES: usize = 12;

pub(super) fn header() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_le_bytes()].concat()
}

pub(super) fn frame(entries: &[Entry]) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(entries, vec![0; HEAD_BYTES]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - HEAD_BYTES).map_err(io::Error::other)?;
    let head = [length, crc32fast::hash(&length.to_le_bytes()), crc32fast::hash(&frame[HEAD_BYTES..])];
    frame[..HEAD_BYTES].copy_from_slice(head.map(u32::to_le_bytes).as_flattened());
    Ok(frame)
}

/// Gives out every entry, and returns the length of the whole frames. Only if it `may_be_torn` may a last frame be cut
/// short or wrong, as a crash leaves one that was never acknowledged.
pub(super) fn read(path: &Path, may_be_torn: bool, mut take: impl FnMut(Entry)) -> io::Result<u64> {
    let file = File::open(path)?;
    let (size, mut file, mut bytes) = (file.metadata()?.len(), BufReader::with_capacity(1 << 20, file), Vec::new());
    let mut fill = |bytes: &mut Vec<u8>, length: u64| {
        bytes.clear();
        file.by_ref().take(length).read_to_end(bytes)
    };
    let fault = |what: String| io::Error::other(format!("{} {what}", path.display()));
    let mut whole = fill(&mut bytes, header().len() as u64)? as u64;
    if bytes != header() {
        return Err(fault(
            if bytes.starts_with(MAGIC) { "needs a newer desilt" } else { "is not a registry's file" }.into(),
        ));
    }
    while whole < size {
        fill(&mut bytes, HEAD_BYTES as u64)?;
        let head = bytes.as_chunks().0.as_array().map(|words: &[[u8; 4]; 3]| words.map(u32::from_le_bytes));
        let is_last = match head {
            Some([length, check, sum]) if check == crc32fast::hash(&length.to_le_bytes()) => {
                let end = whole + (HEAD_BYTES as u64) + u64::from(length);
                if fill(&mut bytes, length.into())? == length as usize && crc32fast::hash(&bytes) == sum {
                    postcard::from_bytes::<Vec<Entry>>(&bytes)
                        .map_err(io::Error::other)?
                        .into_iter()
                        .for_each(&mut take);
                    whole = end;
                    continue;
                }
                end >= size
            }
            // A file may have grown before its data reached the disk.
            _ => fill(&mut bytes, size).map(|_| bytes.iter().all(|&byte| byte == 0))?,
        };
        return if is_last && may_be_torn {
            Ok(whole)
        } else {
            Err(fault(format!("is damaged at byte {whole}; restore it from a copy")))
        };
    }
    Ok(whole)
}
