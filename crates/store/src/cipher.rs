//! Encryption at rest, with AES-256-GCM.

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    hkdf,
};
use surehook_core::secret::{Secret, random_bytes};

use crate::{Error, Result};

pub struct Cipher(LessSafeKey);

impl Cipher {
    pub fn new(secret: &Secret) -> Self {
        let root =
            hkdf::Salt::new(hkdf::HKDF_SHA256, b"surehook").extract(secret.expose().as_bytes());
        let key = root.expand(&[b"documents"], &AES_256_GCM).expect("a valid key length");
        Self(LessSafeKey::new(UnboundKey::from(key)))
    }

    /// Binds the bytes to their `row`, so that one row's secrets cannot be copied to another.
    pub fn seal(&self, row: i64, mut bytes: Vec<u8>) -> Vec<u8> {
        let nonce = random_bytes();
        let aad = Aad::from(row.to_be_bytes());
        (self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), aad, &mut bytes))
            .expect("a document is within the cipher's limit");
        bytes.extend(nonce);
        bytes
    }

    pub fn open(&self, row: i64, mut sealed: Vec<u8>) -> Result<Vec<u8>> {
        let (bytes, nonce) = sealed.split_last_chunk_mut().ok_or(Error::WrongKey)?;
        let (nonce, aad) = (Nonce::assume_unique_for_key(*nonce), Aad::from(row.to_be_bytes()));
        let length = self.0.open_in_place(nonce, aad, bytes).map_err(|_| Error::WrongKey)?.len();
        sealed.truncate(length);
        Ok(sealed)
    }
}
