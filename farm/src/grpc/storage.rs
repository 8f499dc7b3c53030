//! The farm's content-addressable storage. Small blobs travel several to a request, and large ones through ByteStream.

use std::collections::HashSet;
use std::io::Read;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use api::content_addressable_storage_client::ContentAddressableStorageClient;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{ReadRequest, WriteRequest};
use futures_util::{StreamExt, TryStreamExt, stream};
use tonic::Status;
use tonic::transport::Channel;

use super::line::{Line, MESSAGE_LIMIT, check};
use super::tree::{Blob, digest};

/// What a blob's digest and framing add to a request, at most.
const ENTRY_BYTES: usize = 100;
const CHUNK_BYTES: usize = 256 << 10;
/// With less than this to send, asking what is missing would cost more than it could save.
const WORTH_ASKING: usize = 32 << 10;
const STREAMS_AT_ONCE: usize = 4;
/// No batch of jobs has larger results.
const MAX_DOWNLOAD: usize = 1 << 31;

pub struct Storage<'s> {
    pub line: &'s Line,
    pub batch_limit: usize,
}

impl Storage<'_> {
    fn client(&self) -> ContentAddressableStorageClient<Channel> {
        ContentAddressableStorageClient::new(self.line.channel.clone())
    }

    fn resource(&self, middle: &str, digest: &api::Digest) -> String {
        let separator = if self.line.instance.is_empty() { "" } else { "/" };
        format!("{}{separator}{middle}blobs/{}/{}", self.line.instance, digest.hash, digest.size_bytes)
    }

    fn fits_batch(&self, size: usize) -> bool {
        size + ENTRY_BYTES <= self.batch_limit
    }

    /// Sees to it that the farm has all of these.
    pub async fn provide(&self, blobs: &[Blob]) -> Result<(), Status> {
        let mut wanted = self.missing(blobs).await?;
        // A server has the empty blob by definition.
        let blobs = blobs.iter().filter(|blob| blob.size() > 0 && wanted.remove(&blob.digest));
        let (mut small, large): (Vec<_>, Vec<_>) = blobs.partition(|blob| self.fits_batch(blob.size()));
        while !small.is_empty() {
            let mut total = 0;
            let fits = |blob: &&&Blob| {
                total += blob.size() + ENTRY_BYTES;
                total <= self.batch_limit
            };
            let rest = small.split_off(small.iter().take_while(fits).count());
            self.line.retrying(async || self.write_batch(&small).await).await?;
            small = rest;
        }
        let write = |blob| self.line.retrying(async move || self.write_stream(blob).await);
        stream::iter(large).map(Ok).try_for_each_concurrent(STREAMS_AT_ONCE, write).await
    }

    async fn missing(&self, blobs: &[Blob]) -> Result<HashSet<api::Digest>, Status> {
        let digests = |blobs: &[Blob]| blobs.iter().map(|blob| blob.digest.clone()).collect::<Vec<_>>();
        if blobs.iter().map(Blob::size).sum::<usize>() < WORTH_ASKING {
            return Ok(digests(blobs).into_iter().collect());
        }
        let mut missing = HashSet::new();
        for some in blobs.chunks(MESSAGE_LIMIT / ENTRY_BYTES) {
            let ask = async || {
                let instance_name = self.line.instance.clone();
                let question =
                    api::FindMissingBlobsRequest { instance_name, blob_digests: digests(some), digest_function: 0 };
                self.line.in_time(self.client().find_missing_blobs(self.line.request(question))).await
            };
            missing.extend(self.line.retrying(ask).await?.into_inner().missing_blob_digests);
        }
        Ok(missing)
    }

    async fn write_batch(&self, blobs: &[&Blob]) -> Result<(), Status> {
        let mut update =
            api::BatchUpdateBlobsRequest { instance_name: self.line.instance.clone(), ..Default::default() };
        for blob in blobs {
            let (digest, mut data) = (Some(blob.digest.clone()), Vec::with_capacity(blob.size()));
            blob.open()?.read_to_end(&mut data)?;
            update.requests.push(api::batch_update_blobs_request::Request { digest, data, compressor: 0 });
        }
        let reply = self.line.in_time(self.client().batch_update_blobs(self.line.request(update))).await?;
        reply.into_inner().responses.into_iter().try_for_each(|response| check(response.status))
    }

    /// Each attempt is a new upload. It may take any time, as long as the server keeps taking chunks.
    async fn write_stream(&self, blob: &Blob) -> Result<(), Status> {
        let mut name = self.resource(&format!("uploads/{}/", uuid::Uuid::new_v4()), &blob.digest);
        let (mut source, size, line) = (blob.open()?, blob.size(), self.line.clone());
        let has_moved = Arc::new(AtomicBool::new(false));
        let moved = has_moved.clone();
        // If the file cannot be read, the server says that the upload is cut short.
        let chunks = (0..size).step_by(CHUNK_BYTES).map_while(move |start| {
            let mut data = vec![0; CHUNK_BYTES.min(size - start)];
            source.read_exact(&mut data).ok()?;
            line.count_upload(data.len());
            moved.store(true, Relaxed);
            let (resource_name, finish_write) = (std::mem::take(&mut name), start + data.len() == size);
            Some(WriteRequest { resource_name, write_offset: start as i64, finish_write, data })
        });
        let mut client = ByteStreamClient::new(self.line.channel.clone());
        let mut reply = pin!(client.write(self.line.stream(stream::iter(chunks))));
        let committed = loop {
            match tokio::time::timeout(self.line.timeout, &mut reply).await {
                Ok(reply) => break reply?.into_inner().committed_size,
                Err(_) if has_moved.swap(false, Relaxed) => {}
                Err(_) => return Err(self.line.silence()),
            }
        };
        // A server that has got the blob from someone else answers early, with its whole size too.
        let is_whole = committed == blob.digest.size_bytes;
        if is_whole { Ok(()) } else { Err(Status::aborted(format!("the server kept {committed} bytes of an upload"))) }
    }

    /// The blob with a digest, which the server may have put `inline` into its reply.
    pub async fn fetch(&self, wanted: Option<api::Digest>, inline: Vec<u8>) -> Result<Vec<u8>, Status> {
        let Some(wanted) = wanted else { return Ok(inline) };
        let size = usize::try_from(wanted.size_bytes).ok().filter(|&size| size <= MAX_DOWNLOAD);
        let bytes = match size.ok_or_else(|| Status::data_loss(format!("a result has {} bytes", wanted.size_bytes)))? {
            size if size == inline.len() => inline,
            size if self.fits_batch(size) => self.line.retrying(async || self.read_batch(&wanted).await).await?,
            size => self.line.retrying(async || self.read_stream(&wanted, size).await).await?,
        };
        if digest(&bytes) == wanted { Ok(bytes) } else { Err(Status::data_loss("a result does not match its digest")) }
    }

    async fn read_batch(&self, wanted: &api::Digest) -> Result<Vec<u8>, Status> {
        let (instance_name, digests) = (self.line.instance.clone(), vec![wanted.clone()]);
        let question = self.line.request(api::BatchReadBlobsRequest { instance_name, digests, ..Default::default() });
        let mut reply = self.line.in_time(self.client().batch_read_blobs(question)).await?.into_inner();
        self.line.count_download(&reply);
        let response = reply.responses.pop().unwrap_or_default();
        check(response.status).map(|()| response.data)
    }

    async fn read_stream(&self, wanted: &api::Digest, size: usize) -> Result<Vec<u8>, Status> {
        let question =
            self.line.request(ReadRequest { resource_name: self.resource("", wanted), ..Default::default() });
        let mut client = ByteStreamClient::new(self.line.channel.clone());
        let (mut chunks, mut bytes) = (self.line.in_time(client.read(question)).await?.into_inner(), Vec::new());
        while bytes.len() <= size
            && let Some(chunk) = self.line.in_time(chunks.message()).await?
        {
            self.line.count_download(&chunk);
            bytes.extend(chunk.data);
        }
        Ok(bytes)
    }
}
