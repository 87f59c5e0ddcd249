//! The key file, and sealing secrets under it.
//!
//! The file holds one base64 key of 32 bytes per line. The first key seals; any of them opens.
//! A sealed value is `format (1) | key id (8) | nonce (24) | XChaCha20-Poly1305 ciphertext`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, PersistError};
use uuid::Uuid;

use crate::refusal::{Kind, Refusal};
use crate::text;

const FORMAT: u8 = 1;
const FILE_HEADER: &str = "# angarium's keys. Back this file up: stored secrets cannot be read without it.";

/// What a sealed value is for. It is bound into the ciphertext together with the row's id,
/// so a value copied to another row or column does not open. The numbers are stored.
#[derive(Clone, Copy, Debug, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    Secret = 1,
    Credentials = 2,
    Headers = 3,
    Token = 4,
    Certificate = 5,
    Oauth = 6,
}

struct Key {
    id: [u8; 8],
    cipher: XChaCha20Poly1305,
}

/// Holds at least one key.
pub struct Keyring(Vec<Key>);

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Refusal> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| {
        let hint = "Check the operating system's random source.";
        Refusal::new(Kind::Unavailable, format!("could not get random bytes: {error}"), hint)
    })?;
    Ok(bytes)
}

fn key_problem(message: String) -> Refusal {
    let hint =
        "Add the key from your backup as a line of angarium.key_file, and keep the lines that are there.";
    Refusal::new(Kind::Unavailable, message, hint)
}

impl Keyring {
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        let contents = fs::read_to_string(path)
            .map_err(|error| key_problem(format!("could not read key file {path:?}: {error}")))?;
        Self::parse(&contents).map_err(|flaw| key_problem(format!("key file {path:?} {flaw}")))
    }

    /// Writes a new key file unless there is one. Returns whether it did.
    pub fn create_if_absent(path: &Path) -> Result<bool, Refusal> {
        if path.symlink_metadata().is_ok() {
            return Ok(false);
        }
        let contents = format!("{FILE_HEADER}\n{}\n", BASE64_STANDARD.encode(random::<32>()?));
        match write(path, &contents, NamedTempFile::persist_noclobber) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(Refusal::new(
                Kind::Unavailable,
                format!("could not create key file {path:?}: {error}"),
                "Set angarium.key_file to a path that the server can write.",
            )),
        }
    }

    /// Puts a new key first in the file, and keeps the others.
    pub fn add_key(path: &Path) -> Result<(), Refusal> {
        let key = BASE64_STANDARD.encode(random::<32>()?);
        let prepend = || {
            let path = path.canonicalize()?;
            // Two rotations at once must not each drop the other's key.
            let directory = File::open(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
            directory.lock()?;
            let old = std::fs::read_to_string(&path)?.replacen(FILE_HEADER, "", 1);
            write(&path, &format!("{FILE_HEADER}\n{key}\n{}\n", text::trim(&old)), NamedTempFile::persist)
        };
        prepend().map_err(|error| {
            let hint = "Put a new key first in the file yourself, and call rotate_key(generate => false).";
            Refusal::new(Kind::Unavailable, format!("could not add a key to {path:?}: {error}"), hint)
        })
    }

    fn parse(contents: &str) -> Result<Self, String> {
        let mut keys = Vec::new();
        for (number, line) in (1..).zip(contents.lines().map(text::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let decoded = BASE64_STANDARD.decode(line).ok();
            let bytes: [u8; 32] = decoded
                .and_then(|bytes| bytes.try_into().ok())
                .ok_or_else(|| format!("has no base64 key of 32 bytes on line {number}"))?;
            let digest = Sha256::digest(bytes);
            let id = std::array::from_fn(|index| digest[index]);
            keys.push(Key { id, cipher: XChaCha20Poly1305::new(&bytes.into()) });
        }
        if keys.is_empty() { Err("holds no key".to_owned()) } else { Ok(Self(keys)) }
    }

    /// Changes whenever the set of keys does.
    pub fn key_ids(&self) -> Vec<[u8; 8]> {
        self.0.iter().map(|key| key.id).collect()
    }

    pub fn seal(&self, row: Uuid, purpose: Purpose, plain: &str) -> Result<Vec<u8>, Refusal> {
        let (key, nonce) = (&self.0[0], random::<24>()?);
        let payload = Payload { msg: plain.as_bytes(), aad: &binding(row, purpose) };
        let ciphertext = key.cipher.encrypt(&nonce.into(), payload).expect("text fits the cipher");
        Ok([&[FORMAT][..], &key.id, &nonce, &ciphertext].concat())
    }

    pub fn open(&self, row: Uuid, purpose: Purpose, sealed: &[u8]) -> Result<String, Refusal> {
        let damaged = || {
            let hint = "Restore its row from a backup, or delete it and create it again.";
            Refusal::new(Kind::Unavailable, format!("a sealed value of {row} is damaged"), hint)
        };
        let rest = sealed.strip_prefix(&[FORMAT]).ok_or_else(damaged)?;
        let (id, rest) = rest.split_first_chunk::<8>().ok_or_else(damaged)?;
        let (nonce, ciphertext) = rest.split_first_chunk::<24>().ok_or_else(damaged)?;
        let key = self
            .0
            .iter()
            .find(|key| key.id == *id)
            .ok_or_else(|| key_problem(format!("key {} is not in the key file", hex::encode(id))))?;
        let payload = Payload { msg: ciphertext, aad: &binding(row, purpose) };
        let plain = key.cipher.decrypt(nonce.into(), payload).map_err(|_| damaged())?;
        String::from_utf8(plain).map_err(|_| damaged())
    }
}

fn binding(row: Uuid, purpose: Purpose) -> Vec<u8> {
    [&row.as_bytes()[..], &[purpose as u8]].concat()
}

/// The file appears whole, synced and with mode 0600, or not at all.
fn write(
    path: &Path,
    contents: &str,
    persist: fn(NamedTempFile, PathBuf) -> Result<File, PersistError>,
) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(contents.as_bytes())?;
    file.as_file().sync_all()?;
    persist(file, path.clone())?;
    File::open(directory)?.sync_all()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use proptest::prelude::*;

    use super::*;

    const ROW: Uuid = Uuid::from_u128(7);

    fn ring(seeds: &[u8]) -> Keyring {
        let lines: Vec<_> = seeds.iter().map(|&seed| BASE64_STANDARD.encode([seed; 32])).collect();
        Keyring::parse(&format!("\u{feff}# keys\r\n\r\n{}", lines.join(" \r\n"))).unwrap()
    }

    #[test]
    fn the_file_is_private_and_never_overwritten() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("key");
        assert_eq!(Keyring::create_if_absent(&path), Ok(true));
        let first = fs::read(&path).unwrap();
        assert_eq!(Keyring::create_if_absent(&path), Ok(false));
        assert_eq!(fs::read(&path).unwrap(), first);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(Keyring::read(&path).unwrap().key_ids().len(), 1);
    }

    #[test]
    fn the_first_key_seals_and_any_opens() {
        let sealed = ring(&[1, 2]).seal(ROW, Purpose::Secret, "s").unwrap();
        assert_eq!(ring(&[3, 1]).open(ROW, Purpose::Secret, &sealed).unwrap(), "s");
        let missing = ring(&[2]).open(ROW, Purpose::Secret, &sealed).unwrap_err();
        assert!(missing.message.contains("not in the key file"));
    }

    #[test]
    fn a_value_opens_only_in_its_own_row_and_column() {
        let sealed = ring(&[1]).seal(ROW, Purpose::Secret, "s").unwrap();
        assert!(ring(&[1]).open(Uuid::from_u128(8), Purpose::Secret, &sealed).is_err());
        assert!(ring(&[1]).open(ROW, Purpose::Headers, &sealed).is_err());
    }

    #[test]
    fn a_bad_line_is_named_but_not_quoted() {
        let flaw = Keyring::parse("# keys\nc2hvcnQ=").err().unwrap();
        assert_eq!(flaw, "has no base64 key of 32 bytes on line 2");
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn any_damage_is_noticed(plain: String, at: prop::sample::Index, flip in 1..=255u8) {
            let ring = ring(&[1]);
            let mut sealed = ring.seal(ROW, Purpose::Secret, &plain).unwrap();
            prop_assert_eq!(ring.open(ROW, Purpose::Secret, &sealed), Ok(plain));
            let at = at.index(sealed.len());
            prop_assert!(ring.open(ROW, Purpose::Secret, &sealed[..at]).is_err());
            sealed[at] ^= flip;
            prop_assert!(ring.open(ROW, Purpose::Secret, &sealed).is_err());
        }
    }
}
