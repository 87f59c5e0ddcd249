//! The key file, and sealing secrets under it.
//!
//! The file holds one base64 key of 32 bytes per line. The first key seals; any of them opens.
//! A sealed value is `format (1) | key id (8) | nonce (24) | XChaCha20-Poly1305 ciphertext`.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use uuid::Uuid;

use crate::error::Error;
use crate::{files, text};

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
    Keys = 7,
}

/// The start of the key's SHA-256.
pub type KeyId = [u8; 8];

#[derive(Clone)]
struct Key {
    id: KeyId,
    bytes: [u8; 32],
    cipher: XChaCha20Poly1305,
}

impl Key {
    fn new(bytes: [u8; 32]) -> Self {
        let digest = Sha256::digest(bytes);
        Self {
            id: std::array::from_fn(|index| digest[index]),
            bytes,
            cipher: XChaCha20Poly1305::new(&bytes.into()),
        }
    }
}

/// Holds at least one key.
#[derive(Clone)]
pub struct Keyring(Vec<Key>);

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| {
        let hint = "Check the operating system's random source.";
        Error::not_ready(format!("could not get random bytes: {error}"), hint)
    })?;
    Ok(bytes)
}

fn key_problem(message: String) -> Error {
    let hint =
        "Add the key from your backup as a line of angarium.key_file, and keep the lines that are there.";
    Error::not_ready(message, hint)
}

impl Keyring {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let contents = fs::read_to_string(path)
            .map_err(|error| key_problem(format!("could not read key file {path:?}: {error}")))?;
        Self::parse(&contents).map_err(|flaw| key_problem(format!("key file {path:?} {flaw}")))
    }

    /// Writes a new key file unless there is one. Returns whether it did.
    pub fn create_if_absent(path: &Path) -> Result<bool, Error> {
        if path.symlink_metadata().is_ok() {
            return Ok(false);
        }
        let contents = format!("{FILE_HEADER}\n{}\n", BASE64_STANDARD.encode(random::<32>()?));
        match files::write(path, &contents, NamedTempFile::persist_noclobber) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(Error::not_ready(
                format!("could not create key file {path:?}: {error}"),
                "Set angarium.key_file to a path that the server can write.",
            )),
        }
    }

    /// Keys that come from elsewhere than a file, which `origin` names. Spaces or commas may part them too.
    pub fn from_list(origin: &str, list: &str) -> Result<Self, Error> {
        let lines = list.lines().filter(|line| !text::trim(line).starts_with('#')).flat_map(text::list);
        Self::parse(&lines.collect::<Vec<_>>().join("\n")).map_err(|flaw| {
            let hint = "Give each key as 32 bytes in base64, as `openssl rand -base64 32` prints one.";
            Error::not_ready(format!("{origin} {flaw}"), hint)
        })
    }

    /// One key, made from a random secret that has another use.
    pub fn derived_from(secret: &[u8]) -> Self {
        Self(vec![Key::new(
            Sha256::new_with_prefix("angarium key copy").chain_update(secret).finalize().into(),
        )])
    }

    /// As lines of a key file.
    pub fn to_text(&self) -> String {
        self.0.iter().map(|key| BASE64_STANDARD.encode(key.bytes) + "\n").collect()
    }

    /// The other's keys then open too, and this one's first still seals.
    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.0.iter().all(|key| other.has(key))
    }

    fn has(&self, key: &Key) -> bool {
        self.0.iter().any(|own| own.id == key.id)
    }

    /// Puts a new key first in the file, and keeps the others.
    pub fn add_key(path: &Path) -> Result<(), Error> {
        let hint = "Put a new key first in the file yourself, and call rotate_key(generate => false).";
        let added = Self(vec![Key::new(random()?)]).add_to_file(path);
        added.map(drop).map_err(|why| Error { hint: hint.to_owned(), ..why })
    }

    /// Puts those that the file lacks first in it, and makes it if need be. Returns whether it lacked any.
    pub fn add_to_file(&self, path: &Path) -> Result<bool, Error> {
        let prepend = || {
            let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
            // Two at once must not each drop the other's key.
            let directory = File::open(files::directory_of(&path)?)?;
            directory.lock()?;
            let old = if fs::exists(&path)? { fs::read_to_string(&path)? } else { String::new() };
            let known = Self::parse(&old).unwrap_or(Self(Vec::new()));
            let new = Self(self.0.iter().filter(|key| !known.has(key)).cloned().collect());
            if !new.0.is_empty() {
                let contents = format!(
                    "{FILE_HEADER}\n{}{}",
                    new.to_text(),
                    text::trim(&old.replacen(FILE_HEADER, "", 1))
                );
                files::write(&path, &format!("{}\n", contents.trim_end()), NamedTempFile::persist)?;
            }
            io::Result::Ok(!new.0.is_empty())
        };
        prepend().map_err(|error| key_problem(format!("could not add a key to {path:?}: {error}")))
    }

    fn parse(contents: &str) -> Result<Self, String> {
        let mut keys = Vec::new();
        for (number, line) in (1..).zip(contents.lines().map(text::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let bytes = BASE64_STANDARD.decode(line).ok().and_then(|bytes| bytes.try_into().ok());
            keys.push(Key::new(
                bytes.ok_or_else(|| format!("has no base64 key of 32 bytes on line {number}"))?,
            ));
        }
        if keys.is_empty() { Err("holds no key".to_owned()) } else { Ok(Self(keys)) }
    }

    /// Changes whenever the set of keys does.
    pub fn key_ids(&self) -> Vec<KeyId> {
        self.0.iter().map(|key| key.id).collect()
    }

    pub fn seal(&self, row: Uuid, purpose: Purpose, plain: &str) -> Result<Vec<u8>, Error> {
        let (key, nonce) = (&self.0[0], random::<24>()?);
        let payload = Payload { msg: plain.as_bytes(), aad: &binding(row, purpose) };
        let ciphertext = key.cipher.encrypt(&nonce.into(), payload).expect("text fits the cipher");
        Ok([&[FORMAT][..], &key.id, &nonce, &ciphertext].concat())
    }

    pub fn open(&self, row: Uuid, purpose: Purpose, sealed: &[u8]) -> Result<String, Error> {
        let damaged = || {
            let hint = "Restore its row from a backup, or delete it and create it again.";
            Error::not_ready(format!("a sealed value of {row} is damaged"), hint)
        };
        let Parts { key_id: id, nonce, ciphertext } = Parts::of(sealed).ok_or_else(damaged)?;
        let key = self
            .0
            .iter()
            .find(|key| key.id == *id)
            .ok_or_else(|| key_problem(format!("key {} is not in the key file", show_key_id(*id))))?;
        let payload = Payload { msg: ciphertext, aad: &binding(row, purpose) };
        let plain = key.cipher.decrypt(nonce.into(), payload).map_err(|_| damaged())?;
        String::from_utf8(plain).map_err(|_| damaged())
    }
}

struct Parts<'a> {
    key_id: &'a KeyId,
    nonce: &'a [u8; 24],
    ciphertext: &'a [u8],
}

impl<'a> Parts<'a> {
    fn of(sealed: &'a [u8]) -> Option<Self> {
        let (key_id, rest) = sealed.strip_prefix(&[FORMAT])?.split_first_chunk()?;
        let (nonce, ciphertext) = rest.split_first_chunk()?;
        Some(Self { key_id, nonce, ciphertext })
    }
}

/// The key that a value is sealed under. None if it is damaged.
pub fn key_id_of(sealed: &[u8]) -> Option<KeyId> {
    Parts::of(sealed).map(|parts| *parts.key_id)
}

/// As users see it.
pub fn show_key_id(id: KeyId) -> String {
    hex::encode(id)
}

fn binding(row: Uuid, purpose: Purpose) -> Vec<u8> {
    [&row.as_bytes()[..], &[purpose as u8]].concat()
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
