//! Sets OpenDAL up for a bucket, so that the URL alone says which host gets the requests.

use opendal::{Operator, services};
use reqsign_core::ProvideCredentialChain;
use url::Url;

use super::ambient::Ambient;
use super::failure::unexpected;
use crate::address::{Bucket, Credentials};

/// With these, AWS's tools would send requests elsewhere than to AWS.
const ENDPOINT_VARIABLES: [&str; 4] = ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT", "AWS_S3_ENDPOINT"];

/// The domains of AWS's other partitions, by how their regions' names start.
const PARTITIONS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("us-isof-", "csp.hci.ic.gov"),
    ("eu-isoe-", "cloud.adc-e.uk"),
];

fn endpoint(Bucket { name, region, endpoint, .. }: &Bucket) -> String {
    let url = endpoint.as_ref().map(Url::to_string).unwrap_or_else(|| {
        let partition = PARTITIONS.iter().find(|(start, _)| region.starts_with(start));
        format!("https://s3.{region}.{}", partition.map_or("amazonaws.com", |(_, domain)| domain))
    });
    // OpenDAL cuts `BUCKET.` from the front of the host, unless it is spelled differently.
    let escaped: String = name.bytes().map(|byte| format!("%{byte:02x}")).collect();
    url.replace(&format!("//{name}."), &format!("//{escaped}."))
}

/// `is_set` says whether the environment has a variable.
pub fn operator(
    bucket: &Bucket,
    root: &str,
    [key, secret, token]: &[String; 3],
    is_set: impl Fn(&str) -> bool,
) -> opendal::Result<Operator> {
    let s3 = services::S3::default().bucket(&bucket.name).region(&bucket.region).endpoint(&endpoint(bucket));
    let s3 = s3.root(root).disable_config_load().disable_ec2_metadata();
    Operator::new(match bucket.credentials {
        Credentials::Ambient => {
            // Following it would hide the server from `optd status`, and ignoring it would send code to AWS unasked.
            if let Some(name) = ENDPOINT_VARIABLES.into_iter().find(|name| bucket.endpoint.is_none() && is_set(name)) {
                return Err(unexpected(format!("{name} is set, but only `remote` names the server; add endpoint=URL")));
            }
            s3.credential_provider_chain(ProvideCredentialChain::new().push(Ambient))
        }
        _ if !key.is_empty() && !secret.is_empty() => {
            s3.access_key_id(key).secret_access_key(secret).session_token(token)
        }
        Credentials::Given => s3.skip_signature(),
        Credentials::Environment => {
            return Err(unexpected("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for the daemon"));
        }
    })
}

#[cfg(test)]
mod tests {
    use opendal::{Buffer, HttpBody, HttpTransport, HttpTransporter, OperationContext};

    use super::*;
    use crate::address::{Address, Service};

    /// Sends nothing, and fails with the URL of the request.
    struct Unplugged;

    impl HttpTransport for Unplugged {
        async fn fetch(&self, request: http::Request<Buffer>) -> opendal::Result<http::Response<HttpBody>> {
            Err(unexpected(request.uri().to_string()))
        }
    }

    fn open(remote: &str, variable: &str) -> opendal::Result<Operator> {
        let Address { service: Service::S3(bucket), root, .. } = remote.parse().unwrap() else { panic!("{remote}") };
        operator(&bucket, &root, &Default::default(), |name| name == variable)
    }

    fn destination(operator: Operator) -> String {
        let operator =
            operator.with_context(OperationContext::new().with_http_transport(HttpTransporter::new(Unplugged)));
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(operator.write("x", "code")).unwrap_err().message().into()
    }

    #[test]
    fn requests_go_to_the_host_that_the_url_names() {
        for (remote, expected) in [
            ("s3://cache?endpoint=https://cache.example.com", "https://cache.example.com/cache/x"),
            ("s3://cache?endpoint=https://CACHE.example.com:8/", "https://cache.example.com:8/cache/x"),
            ("s3://a.b/team?endpoint=http://a.b.example.com/s3", "http://a.b.example.com/s3/a.b/team/x"),
            ("s3://127?endpoint=http://127.0.0.1:9000", "http://127.0.0.1:9000/127/x"),
            ("s3://b?endpoint=HTTP://example.com", "http://example.com/b/x"),
            ("s3://b?endpoint=%20https://example.com", "https://example.com/b/x"),
            ("s3://b?endpoint=http://[::1]:9000", "http://[::1]:9000/b/x"),
            ("s3://b?region=eu-west-1", "https://s3.eu-west-1.amazonaws.com/b/x"),
            (
                "s3://b?region=cn-north-1&endpoint=https://s3.amazonaws.com",
                "https://s3.cn-north-1.amazonaws.com.cn/b/x",
            ),
            ("s3://s3?region=eu-west-1", "https://s3.eu-west-1.amazonaws.com/s3/x"),
            ("s3://b?region=us-gov-west-1", "https://s3.us-gov-west-1.amazonaws.com/b/x"),
            ("s3://b?region=cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn/b/x"),
            ("s3://b?region=eusc-de-east-1", "https://s3.eusc-de-east-1.amazonaws.eu/b/x"),
            ("s3://b?region=us-isob-east-1", "https://s3.us-isob-east-1.sc2s.sgov.gov/b/x"),
        ] {
            assert_eq!(destination(open(remote, "AWS_ENDPOINT_URL").unwrap()), expected, "{remote}");
        }
    }

    #[test]
    fn an_endpoint_that_only_the_environment_names_is_refused() {
        for variable in ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"] {
            let error = open("s3://b?region=r&credentials=ambient", variable).unwrap_err();
            assert!(error.message().starts_with(&format!("{variable} is set")), "{error}");
            assert!(open("s3://b?endpoint=http://127.0.0.1&credentials=ambient", variable).is_ok());
        }
        assert!(open("s3://b?region=r&credentials=ambient", "AWS_PROFILE").is_ok());
    }

    /// Once this fails, the escape in `endpoint` can go.
    #[test]
    fn opendal_by_itself_cuts_the_buckets_name_from_the_host() {
        let s3 = services::S3::default().bucket("cache").region("r").endpoint("https://cache.example.com");
        assert_eq!(destination(Operator::new(s3.skip_signature()).unwrap()), "https://example.com/cache/x");
    }
}
