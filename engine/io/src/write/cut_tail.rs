//! Keeps what a resumed live job cuts off the end of a file, until the job has written the same bytes again.
//!
//! After a crash, the journal gives those rows once more. After a checkpoint has been restored from a backup it does
//! not, and they may exist nowhere else. The job cannot tell the two apart when it starts, so it always makes a copy.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::durable::{create_private_directory, create_private_file, sync_directory};

/// The directory of the copies, within that of the checkpoints.
const DIRECTORY: &str = "cut";

/// The copy of the bytes that were cut off a file. When it is dropped, it is removed if they have all been rewritten.
pub(super) struct CutTail {
    original: PathBuf,
    copy_path: PathBuf,
    /// The copy, positioned at the first byte that has not been written again.
    copy: File,
    /// The number of bytes from there on.
    remaining: u64,
}

impl CutTail {
    /// Makes a durable copy of a file from the byte at `start` on.
    pub fn keep(original: &Path, start: u64, checkpoint_directory: &Path) -> io::Result<Self> {
        let directory = checkpoint_directory.join(DIRECTORY);
        create_private_directory(&directory)?;
        let name = original.file_name().unwrap_or_default().to_string_lossy();
        // The time of the last change keeps one copy from replacing another.
        let changed = original
            .metadata()?
            .modified()?
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let copy_path = directory.join(format!("{}-{start}.{name}", changed.as_millis()));

        let mut tail = File::open(original)?;
        tail.seek(SeekFrom::Start(start))?;
        let mut copy = create_private_file(&copy_path)?;
        let remaining = io::copy(&mut tail, &mut copy)?;
        copy.sync_data()?;
        sync_directory(&directory)?;
        sync_directory(checkpoint_directory)?;

        Ok(Self {
            original: original.to_owned(),
            copy: File::open(&copy_path)?,
            copy_path,
            remaining,
        })
    }

    /// Compares the next block of the output with the copy. Returns whether further blocks must be compared too.
    pub fn follow(&mut self, block: &[u8]) -> bool {
        let length = self.remaining.min(block.len() as u64);
        let mut expected = vec![0; length as usize];
        let is_same = self.copy.read_exact(&mut expected).is_ok() && block.starts_with(&expected);
        if is_same {
            self.remaining -= length;
        }
        is_same && self.remaining > 0
    }
}

impl Drop for CutTail {
    fn drop(&mut self) {
        if self.remaining == 0 {
            // A copy that cannot be removed only takes some space.
            let _ = fs::remove_file(&self.copy_path);
            return;
        }
        tracing::warn!(
            "{} had rows after the checkpoint that the job has not written in the same way again, as happens after a \
             restore or a change; they are kept in {}",
            self.original.display(),
            self.copy_path.display()
        );
    }
}
