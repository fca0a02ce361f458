//! What requests may hold: connections, bodies and replies. Each is shared out by owner.

use std::sync::Arc;

use axum::{
    body::{Body, Bytes, HttpBody},
    http::{StatusCode, header},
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
/// What a streamed reply is charged, for the part of it that is in memory.
const STREAM_BYTES: usize = 1 << 20;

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

    /// Makes the connection `owner`'s, until it closes or carries another's request. If it
    /// `is_counted`, it takes one of the owner's share of connections.
    pub fn claim(&self, owner: Owner, is_counted: bool) -> Result<(), Exhausted> {
        let mut holder = self.holder.lock();
        if (holder.0, holder.1.is_some()) != (owner, is_counted) {
            *holder = (Owner::Anonymous, None);
            let permit = is_counted.then(|| self.limits.connections.try_take(owner, 1));
            *holder = (owner, permit.transpose()?);
        }
        Ok(())
    }

    pub async fn take_for_body(
        &self,
        bytes: usize,
        deadline: impl Future,
    ) -> Result<Permit, Exhausted> {
        self.limits.bodies.take_before(self.owner(), bytes, deadline).await
    }

    /// Charges a large reply until the client has taken it, or refuses it.
    pub fn charge(&self, response: Response) -> Response {
        let size = response.body().size_hint().exact().map(|it| it as usize);
        if size.is_some_and(|size| size <= SMALL_REPLY_BYTES) {
            return response;
        }
        // Sending such a request again would do its work twice. These replies are never very large.
        let must_arrive = matches!(response.status(), StatusCode::CREATED | StatusCode::ACCEPTED);
        let permit = match self.limits.replies.try_take(self.owner(), size.unwrap_or(STREAM_BYTES))
        {
            Ok(permit) => Arc::new(permit),
            Err(_) if must_arrive => return response,
            Err(exhausted) => return Problem::from(exhausted).into_response(),
        };
        let (mut parts, body) = response.into_parts();
        parts.headers.extend(size.map(|size| (header::CONTENT_LENGTH, size.into())));
        // The permit goes with the bytes, as the connection drops the body before it has sent them.
        let charged = move |bytes| Bytes::from_owner(Charged { bytes, _permit: permit.clone() });
        Response::from_parts(parts, Body::new(body.map_frame(move |it| it.map_data(&charged))))
    }
}

struct Charged {
    bytes: Bytes,
    _permit: Arc<Permit>,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
