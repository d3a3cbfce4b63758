//! Requests to a REST catalog, and its three kinds of login.

use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use datax_arrow_engine::{Availability, Error, JobContext, Result, Secret};
use datax_arrow_http::{Client, Method, Reply, Url, parse_url, send};
use datax_arrow_store::{AwsSigner, Storage};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RestParams {
    /// REST: what follows `/v1/` in its paths, if the catalog does not tell.
    pub(super) prefix: Option<String>,
    /// REST: a bearer token.
    token: Option<Secret>,
    /// REST: the id of an OAuth2 client.
    client_id: Option<String>,
    /// REST: its secret.
    client_secret: Option<Secret>,
    /// REST: where that gets its tokens. By default, from the catalog.
    oauth2_server_uri: Option<String>,
    /// REST: the scope of those tokens: `catalog` by default.
    scope: Option<String>,
    /// REST: signs requests with the keys for S3, for this service of AWS, such as `glue`.
    signing_name: Option<String>,
    /// REST: the region that they are signed for. By default, that of S3.
    signing_region: Option<String>,
}

pub(super) struct RestClient {
    pub base: Url,
    pub params: RestParams,
    storage: Storage,
    client: Client,
    availability: Availability,
    signer: OnceLock<Result<AwsSigner>>,
    /// The one that the OAuth2 server has given last.
    token: Mutex<Option<Secret>>,
}

impl RestClient {
    pub fn new(uri: &str, params: RestParams, storage: &Storage) -> Result<Self> {
        let base = parse_url(uri).map_err(|error| error.key("uri"))?;
        let timeout = Duration::from_millis(storage.timeout.filter(|it| *it > 0).unwrap_or(60_000));
        Ok(Self {
            availability: Availability::new(datax_arrow_http::server_of(&base)),
            base,
            params,
            storage: storage.clone(),
            client: Client::new(timeout),
            signer: OnceLock::new(),
            token: Mutex::default(),
        })
    }

    /// The URL of `steps` below `/v1`, each of which stays one step whatever it holds.
    pub fn url<'a>(&self, steps: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push("v1").extend(steps);
        }
        url
    }

    /// Sends a request that bears repeating. `None` if the reply has one of the `expected` statuses.
    pub fn ask(
        &self,
        url: &Url,
        body: Option<&Json>,
        expected: &[u16],
        job: &JobContext,
    ) -> Result<Option<Json>> {
        self.availability.retry(job).run_blocking(|| self.ask_once(url, body, expected, job))
    }

    pub fn ask_once(
        &self,
        url: &Url,
        body: Option<&Json>,
        expected: &[u16],
        job: &JobContext,
    ) -> Result<Option<Json>> {
        let mut reply = self.send(url, body, job)?;
        // A token has expired, and the request has had no effect.
        if [401, 419].contains(&reply.status().as_u16()) && self.params.client_secret.is_some() {
            *self.token.lock().unwrap_or_else(PoisonError::into_inner) = None;
            reply = self.send(url, body, job)?;
        }
        match reply.status().as_u16() {
            status if expected.contains(&status) => Ok(None),
            429 | 500.. => Err(Error::busy(reply.into_error().message())),
            401 | 403 | 419 => Err(reply.into_error().help(
                "check `token`, `clientId` and `clientSecret`, or `signingName`, and their rights",
            )),
            _ => json_of(reply).map(Some),
        }
    }

    fn send(&self, url: &Url, body: Option<&Json>, job: &JobContext) -> Result<Reply> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let bytes = body.map(Json::to_string).unwrap_or_default();
        let mut request = self.client.request(method.clone(), url.clone())?;
        if let Some(service) = &self.params.signing_name {
            let region = self.params.signing_region.as_deref();
            let signer = self.signer.get_or_init(|| AwsSigner::new(service, region, &self.storage));
            let signer = signer.as_ref().map_err(Error::clone)?;
            request = request.headers(signer.headers(&method, url, bytes.as_bytes(), job)?);
        } else if let Some(token) = self.bearer_token(job)? {
            request = request.bearer_auth(token.expose());
        }
        if body.is_some() {
            request = request.header("content-type", "application/json").body(bytes);
        }
        send(request, job)
    }

    fn bearer_token(&self, job: &JobContext) -> Result<Option<Secret>> {
        let RestParams { token, client_id, client_secret, oauth2_server_uri, scope, .. } =
            &self.params;
        let Some(secret) = client_secret else { return Ok(token.clone()) };
        let mut token = self.token.lock().unwrap_or_else(PoisonError::into_inner);
        if token.is_none() {
            let url = oauth2_server_uri.as_deref().map(parse_url).transpose()?;
            let [id, secret, scope] = [
                client_id.as_deref().unwrap_or_default(),
                secret.expose(),
                scope.as_deref().unwrap_or("catalog"),
            ]
            .map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC));
            let form = format!(
                "grant_type=client_credentials&client_id={id}&client_secret={secret}&scope={scope}"
            );
            let request =
                self.client.request(Method::POST, url.unwrap_or(self.url(["oauth", "tokens"])))?;
            let request = request.header("content-type", "application/x-www-form-urlencoded");
            let reply = json_of(send(request.body(form), job)?)
                .map_err(|error| error.at("cannot log in"))?;
            let given = reply["access_token"].as_str();
            *token =
                Some(Secret::new(given.ok_or_else(|| Error::new("the login has given no token"))?));
        }
        Ok(token.clone())
    }
}

fn json_of(reply: Reply) -> Result<Json> {
    serde_json::from_slice(&reply.successful()?.bytes()?).map_err(|error| {
        Error::new(format!("the reply is no JSON: {error}"))
            .help("check that `uri` is a REST catalog's")
    })
}
