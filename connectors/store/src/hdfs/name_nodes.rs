//! Finds the NameNode that is active.
//!
//! The client tries those of a name service in turn, and would wait for ever on one that is silent.
//! So all are asked at once, and the first to answer is put at the head of the client's list.

use std::time::Duration;

use datax_arrow_engine::{Error, ErrorKind, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hdfs_native::{Client, ClientBuilder};

use super::failure::explain;
use crate::hadoop::Properties;
use crate::remote::with_timeout;
use crate::storage::{Storage, given};

const NAME_NODE_PORT: u16 = 8020;
/// Hadoop's default for `ipc.client.connect.timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) async fn connect(
    url: &str,
    storage: &Storage,
    properties: &Properties,
) -> Result<Client> {
    let asked = properties.get("ipc.client.connect.timeout").and_then(|millis| millis.parse().ok());
    let timeout = asked.map_or(CONNECT_TIMEOUT, Duration::from_millis).min(storage.timeout());
    let list = format!("dfs.ha.namenodes.{}", url.rsplit('/').next().unwrap_or_default());
    let Some(ids) = properties.get(&list).filter(|ids| ids.contains(',')) else {
        let client = build(url, storage, properties.clone())?;
        // The root of a mount table is on no NameNode.
        if !url.starts_with("viewfs:") {
            greet(&client, timeout).await?;
        }
        return Ok(client);
    };
    let with_ids = |ids: String| {
        let mut properties = properties.clone();
        properties.insert(list.clone(), ids);
        properties
    };
    let ask = async |id| {
        let mut alone = with_ids(String::from(id));
        alone.insert("dfs.client.failover.max.attempts".into(), "0".into());
        greet(&build(url, storage, alone)?, timeout).await.map(|()| id)
    };
    let mut answers: FuturesUnordered<_> = ids.split(',').map(ask).collect();
    let mut failures = Vec::new();
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(active) => {
                let mut ids: Vec<&str> = ids.split(',').collect();
                ids.sort_by_key(|id| *id != active);
                return build(url, storage, with_ids(ids.join(",")));
            }
            Err(error) => failures.push(error),
        }
    }
    if failures.iter().any(|error| error.message().starts_with("StandbyException")) {
        return Err(Error::busy("no NameNode is active").help("wait for the failover to end"));
    }
    failures.sort_by_key(|error| error.kind() != ErrorKind::Fatal);
    Err(failures.swap_remove(0))
}

/// Fails unless the NameNode takes the login and serves requests.
async fn greet(client: &Client, timeout: Duration) -> Result<()> {
    with_timeout(timeout, client.get_file_info("/")).await?.map(drop).map_err(explain)
}

fn build(url: &str, storage: &Storage, properties: Properties) -> Result<Client> {
    let build = |url: &str| {
        let mut builder = ClientBuilder::new().with_url(url).with_config(properties.clone());
        if let Some(user) = given(&storage.username) {
            builder = builder.with_user(user);
        }
        if let Some(principal) = given(&storage.kerberos_principal) {
            builder = builder.with_kerberos_principal(principal);
        }
        if let Some(keytab) = given(&storage.kerberos_keytab_file_path) {
            builder = builder.with_kerberos_keytab(keytab);
        }
        builder.build()
    };
    // A name without a port is a name service or, if none is so called, a host.
    let as_host = |error| build(&format!("{url}:{NAME_NODE_PORT}")).or(Err(error));
    build(url).or_else(as_host).map_err(explain)
}
