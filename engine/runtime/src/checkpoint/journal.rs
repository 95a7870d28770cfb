//! All that a live input has given since the checkpoints that are kept.
//!
//! Senders cannot be asked again, and a merge of partitions never comes out the same twice. So each load is stored before
//! the job sees it, and a resumed job takes the very same rows in the very same order: every record keeps its id.
//!
//! A directory holds `input`, which says what is read and how its first rows were, and segments named after their first
//! load. Each file is [`MAGIC`], the format version, and frames: a length, a CRC-32, and a body.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use desilt_core::driver::{decode, encode};
use desilt_core::{Error, ErrorKind, Result};
use desilt_io::{Resumption, sync_directory};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Load;
use super::store::{FORMAT_VERSION, numbered_files, unusable};

const MAGIC: &[u8; 16] = b"desilt   journal";
const EXTENSION: &str = "loads";
const SEGMENT_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Header {
    names: Vec<String>,
    identity: u64,
    first_rows: Option<ByteBuf>,
}

pub(crate) struct Journal {
    directory: PathBuf,
    header: Header,
    /// The segment that is being written, and its length. Each run starts a new one.
    segment: Option<(File, u64)>,
}

impl Journal {
    /// Opens or makes the journal of the input of these names.
    pub fn open(directory: PathBuf, names: &[String], identity: u64) -> Result<(Self, Resumption)> {
        let (failed, path) = (|cause| unusable(&directory, &cause), directory.join("input"));
        fs::create_dir_all(&directory).map_err(failed)?;
        let stored = path.exists().then(|| Frames::open(&path)?.next()?.ok_or_else(|| damaged(&path))).transpose()?;
        let header = stored.unwrap_or(Header { names: names.to_vec(), identity, first_rows: None });
        if header.names != names {
            let (theirs, ours) = (header.names.join(", "), names.join(", "));
            let message = format!(
                "the checkpoint is of another input: {theirs} there, and {ours} here; to start again, name another directory"
            );
            return Err(Error::new(ErrorKind::Checkpoint, message));
        }
        let (mut last, mut segments) = (None::<Load>, numbered_files(&directory, EXTENSION).map_err(failed)?);
        while let Some((_, path)) = segments.pop().filter(|_| last.is_none()) {
            let mut frames = Frames::open(&path)?;
            while let Some(load) = frames.next()? {
                last = Some(load);
            }
        }
        let (position, first_rows) =
            (last.map(|load| load.bookmark.position.into_vec()), header.first_rows.clone().map(ByteBuf::into_vec));
        let resumption = Resumption { identity: header.identity, is_resumable: true, first_rows, position };
        let journal = Self { directory, header, segment: None };
        journal.store_header().map(|()| (journal, resumption))
    }

    pub fn set_first_rows(&mut self, first_rows: &[u8]) -> Result<()> {
        self.header.first_rows = Some(first_rows.to_vec().into());
        self.store_header()
    }

    fn store_header(&self) -> Result<()> {
        self.create(&self.directory.join("input"), &frame(&self.header)?)
            .map(drop)
            .map_err(|cause| unusable(&self.directory, &cause))
    }

    /// Makes a file that is whole, or not there.
    fn create(&self, path: &Path, content: &[u8]) -> io::Result<File> {
        let temporary = self.directory.join("next.partial");
        let mut file = File::create(&temporary)?;
        file.write_all(&[&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), content].concat())?;
        file.sync_data()?;
        fs::rename(&temporary, path)?;
        sync_directory(&self.directory).map(|()| file)
    }

    /// The loads after the first so many.
    pub fn replay(&self, taken: u64) -> Result<impl FnMut() -> Result<Option<Load>> + use<>> {
        let mut segments =
            numbered_files(&self.directory, EXTENSION).map_err(|cause| unusable(&self.directory, &cause))?;
        if segments.first().map_or(taken > 0, |&(first, _)| first > taken + 1) {
            return Err(damaged(&self.directory));
        }
        segments.drain(..segments.partition_point(|&(first, _)| first <= taken + 1).saturating_sub(1));
        let (mut paths, mut frames, mut taken) = (segments.into_iter(), None::<Frames>, taken);
        Ok(move || {
            loop {
                match frames.as_mut().map(Frames::next::<Load>).transpose()?.flatten() {
                    Some(load) if load.bookmark.loads <= taken => {}
                    Some(load) if load.bookmark.loads > std::mem::replace(&mut taken, load.bookmark.loads) + 1 => {
                        return Err(damaged(frames.as_ref().map_or(Path::new(""), |frames| &frames.path)));
                    }
                    Some(load) => return Ok(Some(load)),
                    None => {
                        let Some((_, path)) = paths.next() else { return Ok(None) };
                        frames = Some(Frames::open(&path)?);
                    }
                }
            }
        })
    }

    /// Stores a load, and drops the segments that hold none after the first `needless` ones.
    pub fn append(&mut self, load: &Load, needless: u64) -> Result<()> {
        let frame = frame(load)?;
        let stored = match self.segment.as_mut().filter(|(_, length)| *length < SEGMENT_BYTES) {
            Some((file, length)) => {
                *length += frame.len() as u64;
                file.write_all(&frame).and_then(|()| file.sync_data())
            }
            None => self.roll(load.bookmark.loads, &frame, needless),
        };
        stored.map_err(|cause| unusable(&self.directory, &cause))
    }

    fn roll(&mut self, first: u64, frame: &[u8], needless: u64) -> io::Result<()> {
        self.segment =
            Some((self.create(&self.directory.join(format!("{first:015}.{EXTENSION}")), frame)?, frame.len() as u64));
        let segments = numbered_files(&self.directory, EXTENSION)?;
        segments.windows(2).filter(|pair| pair[1].0 <= needless + 1).try_for_each(|pair| fs::remove_file(&pair[0].1))
    }
}

fn frame(value: &impl Serialize) -> Result<Vec<u8>> {
    let body = encode(value)?;
    Ok([&(body.len() as u32).to_le_bytes()[..], &crc32fast::hash(&body).to_le_bytes(), &body].concat())
}

fn damaged(path: &Path) -> Error {
    let message =
        format!("{} is damaged, so rows would be lost; to accept that, name another directory", path.display());
    Error::new(ErrorKind::Checkpoint, message)
}

struct Frames {
    path: PathBuf,
    file: BufReader<File>,
}

impl Frames {
    fn open(path: &Path) -> Result<Self> {
        let mut frames = Self {
            path: path.to_owned(),
            file: BufReader::new(File::open(path).map_err(|cause| unusable(path, &cause))?),
        };
        match frames.take(MAGIC.len() as u64 + 4)?.strip_prefix(MAGIC) {
            Some(version) if version == FORMAT_VERSION.to_le_bytes() => Ok(frames),
            Some(_) => Err(Error::new(ErrorKind::Checkpoint, format!("{} needs a newer desilt", path.display()))),
            None => Err(damaged(path)),
        }
    }

    fn take(&mut self, length: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file
            .by_ref()
            .take(length)
            .read_to_end(&mut bytes)
            .map(|_| bytes)
            .map_err(|cause| unusable(&self.path, &cause))
    }

    /// A crash may have torn the last frame, which the job then never saw.
    fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let head = self.take(8)?;
        let Some([length, checksum]) = head.as_chunks().0.as_array().map(|words| words.map(u32::from_le_bytes)) else {
            return Ok(None);
        };
        let body = self.take(length.into())?;
        if !body.is_empty() && crc32fast::hash(&body) == checksum {
            return decode(&body).map(Some);
        }
        if self.take(u64::MAX)?.iter().all(|&byte| byte == 0) { Ok(None) } else { Err(damaged(&self.path)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::Bookmark;

    fn open(directory: &Path) -> (Journal, Option<Vec<u8>>) {
        let (journal, resumption) = Journal::open(directory.to_owned(), &["tcp://a:1".into()], 7).unwrap();
        (journal, resumption.position)
    }

    fn append(journal: &mut Journal, loads: u64, needless: u64) {
        let bookmark = Bookmark { position: vec![loads as u8].into(), next_chunk: 0, loads };
        journal.append(&Load { bookmark, ..Load::default() }, needless).unwrap();
    }

    fn replayed(journal: &Journal, taken: u64) -> Result<Vec<u64>> {
        let mut next = journal.replay(taken)?;
        std::iter::from_fn(|| next().transpose()).map(|load| Ok(load?.bookmark.loads)).collect()
    }

    #[test]
    fn a_torn_end_is_dropped_and_damage_before_it_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let (mut journal, _) = open(directory.path());
        (1..=3).for_each(|loads| append(&mut journal, loads, 0));
        let first = directory.path().join("000000000000001.loads");
        let mut bytes = fs::read(&first).unwrap();
        bytes.pop();
        fs::write(&first, &bytes).unwrap();
        let (mut journal, position) = open(directory.path());
        assert_eq!(position, Some(vec![2]));
        append(&mut journal, 3, 0);
        assert_eq!(replayed(&journal, 1).unwrap(), [2, 3]);
        bytes[29] ^= 1;
        fs::write(&first, &bytes).unwrap();
        assert!(replayed(&journal, 1).is_err());
    }

    #[test]
    fn only_what_no_checkpoint_needs_is_dropped() {
        let directory = tempfile::tempdir().unwrap();
        (1..=4).for_each(|loads| append(&mut open(directory.path()).0, loads, 2));
        let (journal, _) = open(directory.path());
        assert_eq!(replayed(&journal, 2).unwrap(), [3, 4]);
        assert!(replayed(&journal, 1).is_err());
    }
}
