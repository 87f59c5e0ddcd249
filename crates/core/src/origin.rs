//! Telling a data directory from a copy of it.
//!
//! A file in it records its own inode number and time of birth, which no copy can keep, while a restart, a
//! new container or another mount point changes neither. A false alarm stops production, so where a
//! file system leaves any doubt, the directory counts as the original.

use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use uuid::Uuid;

const FILE: &str = "angarium.server";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// It differs between a primary, each of its standbys and each copy.
    pub id: Uuid,
    /// When this directory, or one that it descends from, was last found to be a copy.
    pub copied_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    born: Option<u64>,
    modified: Option<u64>,
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        let nanos = |time: io::Result<SystemTime>| {
            Some(time.ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos() as u64).filter(|&nanos| nanos > 0)
        };
        Self { inode: file.ino(), born: nanos(file.created()), modified: nanos(file.modified()) }
    }

    /// Some network and virtual file systems keep no time of birth, and make up inode numbers at each mount.
    fn is_same_file(self, now: Self) -> bool {
        match self.born.zip(now.born) {
            Some((then, born)) => then == born,
            None => self.inode == now.inode || self.modified == now.modified,
        }
    }
}

impl Origin {
    /// Reads the directory's file, and says whether that is right as it stands. A standby is a copy that
    /// may take its primary's place, so it is not marked.
    pub fn identify(directory: &Path, is_standby: bool) -> (Self, bool) {
        let copied_at = match Self::read(directory) {
            Some((origin, true)) => return (origin, true),
            Some((origin, false)) if is_standby => origin.copied_at,
            Some(_) => Some(Timestamp::now()),
            None => None,
        };
        // This runs before the server forks, so it must not seed a generator.
        let id = Uuid::from_bytes(crate::keyring::random().unwrap_or_default());
        (Self { id, copied_at }, false)
    }

    /// Also whether the file is the one that was written.
    fn read(directory: &Path) -> Option<(Self, bool)> {
        let path = directory.join(FILE);
        let fields: Value = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
        let stamp = Stamp {
            inode: fields["inode"].as_u64()?,
            born: fields["born"].as_u64(),
            modified: fields["modified"].as_u64(),
        };
        let origin = Self {
            id: fields["id"].as_str()?.parse().ok()?,
            copied_at: fields["copied_at"].as_str().and_then(|time| time.parse().ok()),
        };
        Some((origin, stamp.is_same_file(Stamp::of(&fs::metadata(path).ok()?))))
    }

    pub fn write(self, directory: &Path) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(directory)?;
        let empty = file.as_file().metadata()?;
        let Stamp { inode, born, modified } = Stamp::of(&empty);
        let (id, copied_at) = (self.id.to_string(), self.copied_at.map(|time| time.to_string()));
        writeln!(
            file,
            "{}",
            json!({"id": id, "copied_at": copied_at, "inode": inode, "born": born, "modified": modified})
        )?;
        file.as_file().set_modified(empty.modified()?)?;
        crate::files::publish(file, &directory.join(FILE), NamedTempFile::persist)
    }
}

/// Whether a list such as `db-1, pg-prod-*` names the host. An empty list names every host.
pub fn is_listed_host(list: &str, host: &str) -> bool {
    let (list, host) = (list.to_lowercase(), host.to_lowercase());
    let short = host.split('.').next().unwrap_or_default();
    let matches = |entry: &str| match entry.split_once('*') {
        Some((start, end)) => host.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => entry == host || entry == short,
    };
    crate::text::list(&list).next().is_none() || crate::text::list(&list).any(matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(directory: &Path, is_standby: bool) -> Origin {
        let (origin, is_recorded) = Origin::identify(directory, is_standby);
        if !is_recorded {
            origin.write(directory).unwrap();
        }
        origin
    }

    #[test]
    fn a_copy_is_marked_and_a_standby_or_a_moved_directory_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let [first, moved, copy, standby] = ["a", "b", "c", "d"].map(|name| folder.path().join(name));
        let copy_to = |from: &Path, to: &Path| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            fs::create_dir(to).and_then(|()| fs::copy(from.join(FILE), to.join(FILE))).unwrap()
        };
        fs::create_dir(&first).unwrap();
        let original = start(&first, false);
        fs::rename(&first, &moved).unwrap();
        assert_eq!((start(&moved, false), original.copied_at), (original, None));

        copy_to(&moved, &copy);
        let copied = start(&copy, false);
        assert!(copied.copied_at.is_some() && copied == start(&copy, false));

        copy_to(&copy, &standby);
        let following = start(&standby, true);
        assert!(following.id != copied.id && following.copied_at == copied.copied_at);
        assert_eq!(start(&standby, false), following);
    }

    #[test]
    fn doubt_counts_for_the_original() {
        let stamp = |inode, born, modified| Stamp { inode, born, modified: Some(modified) };
        let (written, unborn) = (stamp(1, Some(5), 5), stamp(1, None, 5));
        assert!(
            [stamp(2, Some(5), 9), stamp(1, None, 9), stamp(2, None, 5)]
                .iter()
                .all(|&now| written.is_same_file(now))
        );
        assert!(!written.is_same_file(stamp(1, Some(7), 5)) && !unborn.is_same_file(stamp(2, None, 9)));
    }

    #[test]
    fn hosts_match_by_name_or_pattern() {
        for list in ["", " ", "other, DB-1", "db-1.example.com", "db-*", "*.example.com"] {
            assert!(is_listed_host(list, "db-1.Example.com"), "{list}");
        }
        assert!(
            ["db", "db-10", "staging-*", "db-1.example.org"]
                .iter()
                .all(|list| !is_listed_host(list, "db-1.example.com"))
        );
    }
}
