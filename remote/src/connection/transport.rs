//! HTTP for OpenDAL, which takes no object without a `Content-Length` and reads an error page of any length.

use futures_util::stream;
use http::header::CONTENT_LENGTH;
use http::{Request, Response};
use opendal::raw::oio::ReadStream;
use opendal::{Buffer, HttpBody, HttpTransport, HttpTransporter, OperationContext, Operator};
use opendal_http_transport_reqwest::ReqwestTransport;

use super::failure::unexpected;

/// No object that optd writes is larger. A server that sends more is cut off.
pub const MAX_OBJECT: usize = 32 << 20;

/// Reads each response to its end, or until it is larger than any object, and gives it the length that it then has.
struct Measured(ReqwestTransport);

impl HttpTransport for Measured {
    async fn fetch(&self, request: Request<Buffer>) -> opendal::Result<Response<HttpBody>> {
        let (mut head, mut body) = self.0.fetch(request).await?.into_parts();
        let (mut chunks, mut length) = (Vec::new(), 0);
        while length <= MAX_OBJECT
            && let chunk = body.read().await?
            && !chunk.is_empty()
        {
            length += chunk.len();
            chunks.push(Ok(chunk));
        }
        head.headers.insert(CONTENT_LENGTH, length.into());
        Ok(Response::from_parts(head, HttpBody::new(stream::iter(chunks), Some(length as u64))))
    }
}

pub fn over_http(operator: Operator, needs_tls: bool) -> opendal::Result<Operator> {
    // Only the server that the user named is spoken to.
    let mut builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    if !needs_tls {
        // A small container may have no certificates to load.
        builder = builder.tls_certs_only([]);
    }
    let client = builder.build().map_err(|error| unexpected("is ca-certificates installed?").set_source(error))?;
    let transport = HttpTransporter::new(Measured(ReqwestTransport::new(client)));
    Ok(operator.with_context(OperationContext::new().with_http_transport(transport)))
}
