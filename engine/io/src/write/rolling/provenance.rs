//! Tells whether a job over files may replace a rolling file that exists already.
//!
//! A job that runs again on its input must replace its files, or their rows would be there twice. A job on the next
//! input must not, though its rows may be from the same day. So each file is *stamped* with a fingerprint of its input.
//! The stamp is an extended attribute, which leaves nothing in the folder for its readers to trip over.

use std::io;
use std::path::Path;

use crate::write::resume::checksum;

const ATTRIBUTE: &str = "user.desilt.input";

/// Stamps a file as made from the input that has this fingerprint.
pub(super) fn stamp(file: &Path, input: u32) {
    // On a file system that has no extended attributes, only an identical file is replaced, which loses nothing.
    let _ = xattr::set(file, ATTRIBUTE, stamp_of(input).as_bytes());
}

/// Returns whether the `new` file, which was made from this `input`, may take a path.
pub(super) fn may_take(path: &Path, new: &Path, input: u32) -> io::Result<bool> {
    let Ok(existing) = path.symlink_metadata() else {
        return Ok(true);
    };
    if !existing.is_file() {
        return Ok(false);
    }
    if xattr::get(path, ATTRIBUTE).is_ok_and(|found| found == Some(stamp_of(input).into_bytes())) {
        return Ok(true);
    }
    let length = existing.len();
    Ok(length == new.metadata()?.len() && checksum(path, length)?.finalize() == checksum(new, length)?.finalize())
}

fn stamp_of(input: u32) -> String {
    format!("{input:08x}")
}
