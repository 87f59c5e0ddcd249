//! Writing a small file so that it appears whole, synced and with mode 0600, or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, PersistError};

/// `NamedTempFile::persist`, or `persist_noclobber`.
type Persist = fn(NamedTempFile, PathBuf) -> Result<File, PersistError>;

pub fn write(path: &Path, contents: &str, persist: Persist) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(directory_of(path)?)?;
    file.write_all(contents.as_bytes())?;
    publish(file, path, persist)
}

pub fn publish(file: NamedTempFile, path: &Path, persist: Persist) -> io::Result<()> {
    file.as_file().sync_all()?;
    persist(file, path.to_owned())?;
    File::open(directory_of(path)?)?.sync_all()
}

pub fn directory_of(path: &Path) -> io::Result<PathBuf> {
    Ok(std::path::absolute(path)?.parent().ok_or(io::ErrorKind::InvalidInput)?.to_owned())
}
