//! The secret of a cluster on one machine that was given none, which keeps the machine's other users out.
//!
//! It is in a file of the temporary directory that only its user can read. The first process that needs it makes it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::handshake::random_nonce;

/// Returns the secret that all processes of this user find in `directory`.
pub(super) fn read_or_create(directory: &Path) -> io::Result<Vec<u8>> {
    // The file gets its name only when it is whole, so a process that starts at the same time never reads a part.
    let mut candidate = NamedTempFile::new_in(directory)?;
    candidate.write_all(&random_nonce()?)?;
    let own_access = access_of(candidate.as_file())?;
    let path = directory.join(format!("desilt-{}.secret", own_access.user));
    if let Err(failure) = candidate.persist_noclobber(&path)
        && failure.error.kind() != io::ErrorKind::AlreadyExists
    {
        return Err(failure.error);
    }

    // Anyone may have put a file of this name into a shared directory.
    let mut file = File::open(&path)?;
    let mut secret = Vec::new();
    if access_of(&file)? == own_access {
        file.read_to_end(&mut secret)?;
    }
    if secret.is_empty() {
        return Err(io::Error::other(format!(
            "{} is empty, or not private to this user",
            path.display()
        )));
    }
    Ok(secret)
}

/// Who may use a file.
#[derive(PartialEq, Eq)]
struct Access {
    user: u32,
    mode: u32,
}

#[cfg(unix)]
fn access_of(file: &File) -> io::Result<Access> {
    use std::os::unix::fs::MetadataExt;

    let metadata = file.metadata()?;
    Ok(Access {
        user: metadata.uid(),
        mode: metadata.mode(),
    })
}

/// On other systems, each user has a temporary directory of their own.
#[cfg(not(unix))]
fn access_of(_: &File) -> io::Result<Access> {
    Ok(Access { user: 0, mode: 0 })
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_secret_is_made_once_and_refused_if_others_can_read_it() {
        let directory = tempfile::tempdir().unwrap();
        let secret = read_or_create(directory.path()).unwrap();
        assert_eq!(secret.len(), 32);
        assert_eq!(read_or_create(directory.path()).unwrap(), secret);

        let files: Vec<_> = fs::read_dir(directory.path()).unwrap().flatten().collect();
        assert_eq!(files.len(), 1);
        assert_eq!(files[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);

        fs::set_permissions(files[0].path(), Permissions::from_mode(0o644)).unwrap();
        let error = read_or_create(directory.path()).unwrap_err();
        assert!(error.to_string().contains("not private"), "{error}");
    }
}
