//! Writes closed files from their spools, and renames them into place exactly once.
//!
//! Whether a file has been published is told by the staging directory alone, since the file may have been moved away.
//!
//! | A crash leaves | The next run |
//! |---|---|
//! | the spool, and perhaps the whole file | writes the file if it is missing, and goes on |
//! | the spent spool and the whole file | renames the file into place |
//! | only the spent spool | removes it |

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use desilt_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::staging::{Form, Staging};
use super::{ClaimedFiles, NameTemplate, RollingFormat, Spool, provenance};
use crate::durable::sync_directory;
use crate::{Destination, write_error};

/// A file that will get no more rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ClosedFile {
    pub id: u64,
    /// The file's path within the folder, without its number.
    pub name: String,
    /// The number that the file gets, unless another file has taken it.
    pub number: u32,
}

/// All that is needed to publish the files of one output, on any thread.
pub(super) struct Publisher {
    pub destination: Destination,
    pub template: NameTemplate,
    pub staging: Staging,
    pub format: Box<dyn RollingFormat>,
    pub claimed_files: ClaimedFiles,
    /// Whether the job is live, in which case it replaces no file.
    pub is_live: bool,
    /// The fingerprint of the job's input. A job over files replaces the files that were made from the same one.
    pub input_fingerprint: u32,
    /// Whether each step must survive a power cut.
    pub is_durable: bool,
}

impl Publisher {
    /// Publishes those of the files that have not been published yet.
    pub fn publish(&self, files: &[ClosedFile]) -> Result<()> {
        let unspent = self.unspent_spools(files).map_err(|cause| self.error(&cause))?;
        // No spool is spent before all files are written, since the types of one may depend on the rows of all.
        self.format.write_files(&unspent, self.is_durable)?;
        self.rename_into_place(files).map_err(|cause| self.error(&cause))
    }

    /// Returns the first number from `least` on that no file of this name has.
    pub fn first_unused_number(&self, name: &str, least: u32) -> u32 {
        let is_unused = |&number: &u32| self.path_of(name, number).symlink_metadata().is_err();
        (least..u32::MAX).find(is_unused).unwrap_or(u32::MAX)
    }

    /// Returns the error that tells the user why the output could not be written.
    pub fn error(&self, cause: &io::Error) -> Error {
        write_error(&self.destination, cause)
    }

    fn path_of(&self, name: &str, number: u32) -> PathBuf {
        self.template.folder().join(self.template.numbered(name, number))
    }

    /// Opens the spools that are not spent, and returns each with the place of its whole file.
    fn unspent_spools(&self, files: &[ClosedFile]) -> io::Result<Vec<(Spool, Destination)>> {
        let mut spools = Vec::new();
        for file in files {
            let path = self.staging.path(file.id, Form::Spool);
            if path.try_exists()? {
                let whole = self.staging.path(file.id, Form::Whole);
                spools.push((Spool::open(&path)?, Destination::new(whole.to_string_lossy())));
            }
        }
        Ok(spools)
    }

    fn rename_into_place(&self, files: &[ClosedFile]) -> io::Result<()> {
        let staging = &self.staging;
        for file in files {
            let spent = staging.path(file.id, Form::Spent);
            unless_missing(fs::rename(staging.path(file.id, Form::Spool), spent))?;
        }
        self.sync(staging.directory())?;

        let mut changed_directories = BTreeSet::new();
        let mut renumbered = Vec::new();
        for file in files {
            let whole = staging.path(file.id, Form::Whole);
            if whole.try_exists()? {
                let path = self.move_to_folder(&whole, file)?;
                if !self.is_live && path != self.path_of(&file.name, file.number) {
                    renumbered.push(path.clone());
                }
                let depth = Path::new(&file.name).components().count();
                changed_directories.extend(path.ancestors().skip(1).take(depth).map(Path::to_owned));
            }
        }
        if let Some(first) = renumbered.first() {
            tracing::warn!(
                "the names of some files are taken by files that were not made from this input, so they got a number: \
                 {} in all, such as {}",
                renumbered.len(),
                first.display()
            );
        }
        for directory in changed_directories {
            // The directory may have been moved away already.
            unless_missing(self.sync(&directory))?;
        }

        for file in files {
            unless_missing(fs::remove_file(staging.path(file.id, Form::Spent)))?;
        }
        self.sync(staging.directory())
    }

    /// Renames a whole file to the first name that it may take, and returns that.
    fn move_to_folder(&self, whole: &Path, file: &ClosedFile) -> io::Result<PathBuf> {
        let mut path = self.path_of(&file.name, file.number);
        let directory = path.parent().expect("a file is in its folder").to_owned();
        let in_place = |cause: io::Error| io::Error::new(cause.kind(), format!("{}: {cause}", file.name));
        fs::create_dir_all(&directory).map_err(in_place)?;

        if self.is_live {
            path = self.path_of(&file.name, self.first_unused_number(&file.name, file.number));
        } else {
            provenance::stamp(whole, self.input_fingerprint);
            let mut number = file.number;
            while !(self.claimed_files.claim(&path) && provenance::may_take(&path, whole, self.input_fingerprint)?) {
                number += 1;
                path = self.path_of(&file.name, number);
            }
        }

        // A program that moves files away may take their directory too, at any moment.
        while let Err(cause) = fs::rename(whole, &path) {
            if cause.kind() != io::ErrorKind::NotFound || directory.exists() {
                return Err(in_place(cause));
            }
            fs::create_dir_all(&directory).map_err(in_place)?;
        }
        Ok(path)
    }

    fn sync(&self, directory: &Path) -> io::Result<()> {
        if self.is_durable {
            sync_directory(directory)
        } else {
            Ok(())
        }
    }
}

/// Takes the absence of a file for success.
fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
