//! What requests may hold: connections, bodies and replies. Each is shared out by owner.

use std::sync::Arc;

use axum::{
    body::{Body, Bytes, HttpBody},
    http::Method,
    response::{IntoResponse, Response},
};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use surehook_core::fair_share::{Exhausted, Owner, Permit, Resource};

use crate::problem::Problem;

const BODY_BYTES: usize = 128 << 20;
const REPLY_BYTES: usize = 96 << 20;
/// A smaller reply goes straight into the socket's buffer.
const SMALL_REPLY_BYTES: usize = 64 << 10;
/// A request that has changed something must get its answer, which is never larger than this but
/// for a test's payload.
const SMALL_RESULT_BYTES: usize = 512 << 10;

pub struct Limits {
    connections: Resource,
    bodies: Resource,
    replies: Resource,
}

impl Limits {
    pub fn new(connections: usize) -> Self {
        Self {
            connections: Resource::new("open connections", connections),
            bodies: Resource::new("request bodies", BODY_BYTES),
            replies: Resource::new("replies that have not been read", REPLY_BYTES),
        }
    }
}

/// Whose a connection is. Each of its requests carries this as an extension.
pub struct Admission {
    limits: Arc<Limits>,
    holder: Mutex<(Owner, Option<Permit>)>,
}

impl Admission {
    pub fn new(limits: Arc<Limits>) -> Self {
        Self { limits, holder: Mutex::new((Owner::Anonymous, None)) }
    }

    pub fn owner(&self) -> Owner {
        self.holder.lock().0
    }

    /// Counts the connection as `owner`'s, until it closes or carries another's request. The
    /// platform's are not counted, as it publishes for every space through them.
    pub fn claim(&self, owner: Owner) -> Result<(), Exhausted> {
        let mut holder = self.holder.lock();
        if holder.0 != owner {
            *holder = (Owner::Anonymous, None);
            let permit =
                (owner != Owner::Platform).then(|| self.limits.connections.try_take(owner, 1));
            *holder = (owner, permit.transpose()?);
        }
        Ok(())
    }

    pub fn bodies(&self) -> &Resource {
        &self.limits.bodies
    }

    /// Charges a large reply until the client has taken it, or refuses it.
    pub async fn charge(&self, method: &Method, response: Response) -> Response {
        let small = if method.is_safe() { SMALL_REPLY_BYTES } else { SMALL_RESULT_BYTES };
        let size = response.body().size_hint().exact().unwrap_or_default() as usize;
        if size <= small {
            return response;
        }
        let permit = match self.limits.replies.try_take(self.owner(), size) {
            Ok(permit) => permit,
            Err(exhausted) => return Problem::from(exhausted).into_response(),
        };
        let (parts, body) = response.into_parts();
        let bytes = body.collect().await.expect("a body of known size is in memory").to_bytes();
        Response::from_parts(
            parts,
            Body::from(Bytes::from_owner(Charged { bytes, _permit: permit })),
        )
    }
}

struct Charged {
    bytes: Bytes,
    _permit: Permit,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
