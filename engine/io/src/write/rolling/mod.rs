//! Rolling files: an output that is split into files by the values of columns and by event time.
//!
//! A [`NameTemplate`] gives each row the name of its file. The workers encode the rows of each file as a [`Fragment`],
//! and the [`RollingOutput`] appends that to the file's [`Spool`] in a hidden *staging* directory. A file is *closed*
//! when it will get no more rows. It is *published* when it has been written from its spool and renamed into place.
//!
//! A file is published only after a checkpoint has stored it as closed, so no replay writes its rows again. A published
//! file is never changed, and so may be moved away.

mod closing;
mod output;
mod provenance;
mod publisher;
mod spool;
mod staging;
mod template;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use desilt_core::{Result, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::output::RollingOutput;
pub use self::spool::Spool;
pub use self::staging::directory_with_waiting_rows;
pub use self::template::NameTemplate;
pub(super) use self::template::split_name;
use super::Destination;
use super::destination::canonical_path;

/// Some rows of one file. Each block of a rolling output is an encoded list of fragments.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fragment {
    /// The path of the file within the output's folder.
    pub name: String,
    /// What the name has apart from its time. The files of one series follow each other in time.
    pub series: String,
    /// The greatest event time of the rows, if the file is named after their time.
    pub newest: Option<Timestamp>,
    /// The encoded rows, not yet compressed.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// The part of a rolling output that knows the format of its files.
pub trait RollingFormat: Send + Sync {
    /// Joins the bytes of consecutive fragments into one block of a spool.
    fn join(&self, fragments: Vec<Vec<u8>>) -> Result<Vec<u8>>;

    /// Returns whether this job can write the file of a spool that an earlier one has left.
    fn can_write(&self, spool: &Spool) -> bool;

    /// Writes and commits the file of each spool, unless it exists. With `is_durable`, each is synced first.
    fn write_files(&self, files: &[(Spool, Destination)], is_durable: bool) -> Result<()>;
}

/// The files that a job reads or writes, which none of its rolling files may replace. Clones refer to the same set.
#[derive(Clone, Debug, Default)]
pub struct ClaimedFiles(Arc<Mutex<HashSet<PathBuf>>>);

impl ClaimedFiles {
    /// Claims a file, and returns whether it was free.
    pub fn claim(&self, path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        let path = canonical_path(path).unwrap_or_else(|| path.to_owned());
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(path)
    }
}
