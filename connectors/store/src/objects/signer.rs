//! Signs requests to other services of AWS with the keys that S3 would get.

use datax_arrow_engine::{Error, JobContext, Result};
use http::HeaderMap;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::HttpRequestBody;

use super::clients::{Cloud, amazon, environment};
use super::failure::explain;
use crate::storage::{Storage, given};

pub struct AwsSigner {
    credentials: AwsCredentialProvider,
    service: String,
    region: String,
}

impl AwsSigner {
    pub fn new(service: &str, region: Option<&str>, storage: &Storage) -> Result<Self> {
        datax_arrow_http::choose_cryptography();
        let region = region.or(given(&storage.region)).map(str::to_owned);
        Ok(Self {
            credentials: amazon(Cloud::S3, "unused", storage)?.credentials().clone(),
            service: service.to_owned(),
            region: region.or_else(|| environment("AWS_REGION")).unwrap_or("us-east-1".to_owned()),
        })
    }

    /// The headers of Signature Version 4 for a request.
    pub fn headers(
        &self,
        method: &http::Method,
        url: &url::Url,
        body: &[u8],
        job: &JobContext,
    ) -> Result<HeaderMap> {
        let credential = job.block_on(self.credentials.get_credential())?.map_err(explain)?;
        let request = http::Request::builder().method(method).uri(url.as_str());
        let mut request = request.body(HttpRequestBody::from(body.to_vec())).map_err(Error::new)?;
        let authorizer = AwsAuthorizer::new(&credential, &self.service, &self.region);
        authorizer.try_authorize(&mut request, None).map_err(explain)?;
        Ok(request.into_parts().0.headers)
    }
}
