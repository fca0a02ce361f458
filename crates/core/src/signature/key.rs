//! One secret or private key, in the forms that people exchange them in.

use std::{fmt, sync::Arc};

use aws_lc_rs::{
    encoding::AsDer,
    hmac,
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_ASN1_SIGNING as P256, EcdsaKeyPair, Ed25519KeyPair, KeyPair},
};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use serde::{Deserialize, Serialize};

use super::Algorithm;
use crate::{
    invalid::Invalid,
    secret::{Secret, random_bytes},
    text::one_line,
};

words! {
    pub enum KeyKind {
        Text = "text",
        Whsec = "whsec",
        Ed25519 = "ed25519",
        P256 = "p256",
    }
}

impl KeyKind {
    pub fn is_shared(self) -> bool {
        matches!(self, Self::Text | Self::Whsec)
    }

    /// The API field that holds a key of this kind.
    fn field(self) -> &'static str {
        if self.is_shared() { "secret" } else { "private_key" }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "(KeyKind, Secret)", into = "(KeyKind, Secret)")]
pub struct SigningKey {
    kind: KeyKind,
    text: Secret,
    material: Material,
}

#[derive(Clone)]
enum Material {
    Shared(Box<[u8]>),
    Ed25519(Arc<Ed25519KeyPair>),
    P256(Arc<EcdsaKeyPair>),
}

impl SigningKey {
    pub fn generate(kind: KeyKind) -> Self {
        let random = || STANDARD.encode(random_bytes::<32>());
        let text = match kind {
            // One form for both, so that a webhook can change scheme and keep its secret.
            KeyKind::Text | KeyKind::Whsec => format!("whsec_{}", random()),
            KeyKind::Ed25519 => format!("whsk_{}", random()),
            KeyKind::P256 => {
                let der = EcdsaKeyPair::generate(&P256).and_then(|pair| pair.to_pkcs8v1());
                to_pem("PRIVATE KEY", der.expect("P-256 is supported").as_ref())
            }
        };
        Self::parse(kind, text.into()).expect("a generated key is valid")
    }

    /// The key that a caller brought, if any, from whichever field suits `kind`.
    pub fn brought(
        kind: KeyKind,
        secret: Option<Secret>,
        private_key: Option<Secret>,
    ) -> Result<Option<Self>, Invalid> {
        let (given, misplaced, other_field) = match kind.is_shared() {
            true => (secret, private_key, "private_key"),
            false => (private_key, secret, "secret"),
        };
        if misplaced.is_some() {
            let reason = format!("does not suit this signature, which takes a {}", kind.field());
            return Err(Invalid::new(other_field, reason));
        }
        given.map(|text| Self::parse(kind, text)).transpose()
    }

    pub fn parse(kind: KeyKind, text: Secret) -> Result<Self, Invalid> {
        let material = Material::parse(kind, text.expose());
        Ok(Self { kind, material: material.map_err(|why| Invalid::new(kind.field(), why))?, text })
    }

    /// This key for another scheme, if it can serve there.
    pub fn converted(&self, kind: KeyKind) -> Option<Self> {
        let same_family = kind == self.kind || kind.is_shared() && self.kind.is_shared();
        same_family.then(|| Self::parse(kind, self.text.clone()).ok())?
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.kind, &self.text) == (other.kind, &other.text)
    }

    /// What an HMAC receiver verifies with. A private key is never given out.
    pub fn secret(&self) -> Option<&Secret> {
        self.kind.is_shared().then_some(&self.text)
    }

    pub fn public_key(&self) -> Option<String> {
        match &self.material {
            Material::Shared(_) => None,
            Material::Ed25519(pair) => Some(format!("whpk_{}", STANDARD.encode(pair.public_key()))),
            Material::P256(pair) => {
                Some(to_pem("PUBLIC KEY", pair.public_key().as_der().ok()?.as_ref()))
            }
        }
    }

    pub(super) fn sign(&self, algorithm: Algorithm, bytes: &[u8]) -> Vec<u8> {
        match &self.material {
            Material::Shared(key) => {
                let digest = match algorithm {
                    Algorithm::HmacSha1 => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
                    Algorithm::HmacSha512 => hmac::HMAC_SHA512,
                    _ => hmac::HMAC_SHA256,
                };
                hmac::sign(&hmac::Key::new(digest, key), bytes).as_ref().to_vec()
            }
            Material::Ed25519(pair) => pair.sign(bytes).as_ref().to_vec(),
            Material::P256(pair) => pair
                .sign(&SystemRandom::new(), bytes)
                .expect("a parsed key signs")
                .as_ref()
                .to_vec(),
        }
    }
}

impl Material {
    fn parse(kind: KeyKind, text: &str) -> Result<Self, String> {
        Ok(match kind {
            KeyKind::Text => Self::Shared(one_line(text, 512)?.as_bytes().into()),
            KeyKind::Whsec => Self::Shared(
                from_base64("whsec_", one_line(text, 512)?)
                    .ok_or("must be whsec_ followed by base64 under a Standard Webhooks signature")?
                    .into(),
            ),
            KeyKind::Ed25519 => Self::Ed25519(
                ed25519_pair(text)
                    .ok_or("must be whsk_ followed by base64, or an Ed25519 private key in PEM")?
                    .into(),
            ),
            KeyKind::P256 => Self::P256(
                from_pem(text)
                    .and_then(|der| EcdsaKeyPair::from_private_key_der(&P256, &der).ok())
                    .ok_or("must be an unencrypted P-256 private key in PEM")?
                    .into(),
            ),
        })
    }
}

fn ed25519_pair(text: &str) -> Option<Ed25519KeyPair> {
    if let Some(der) = from_pem(text) {
        return Ed25519KeyPair::from_pkcs8(&der).ok();
    }
    match from_base64("whsk_", text)?.split_at_checked(32)? {
        (seed, []) => Ed25519KeyPair::from_seed_unchecked(seed).ok(),
        (seed, public) => Ed25519KeyPair::from_seed_and_public_key(seed, public).ok(),
    }
}

fn from_base64(prefix: &str, text: &str) -> Option<Vec<u8>> {
    let base64 = text.strip_prefix(prefix).unwrap_or(text).trim_end_matches('=');
    STANDARD_NO_PAD.decode(base64).ok().filter(|bytes| !bytes.is_empty())
}

/// OpenSSL may write a block of curve parameters before the key.
fn from_pem(text: &str) -> Option<Vec<u8>> {
    let mut blocks = pem::parse_many(text).ok()?.into_iter();
    blocks.find(|block| block.tag().ends_with("PRIVATE KEY")).map(pem::Pem::into_contents)
}

fn to_pem(tag: &str, der: &[u8]) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(tag, der), config)
}

impl TryFrom<(KeyKind, Secret)> for SigningKey {
    type Error = Invalid;

    fn try_from((kind, text): (KeyKind, Secret)) -> Result<Self, Invalid> {
        Self::parse(kind, text)
    }
}

impl From<SigningKey> for (KeyKind, Secret) {
    fn from(key: SigningKey) -> Self {
        (key.kind, key.text)
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.kind.fmt(formatter)
    }
}
