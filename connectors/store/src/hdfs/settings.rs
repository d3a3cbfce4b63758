//! Hadoop's properties, as the client of HDFS gets them.

use datax_arrow_engine::{Error, Result};

use crate::hadoop::{self, Properties};
use crate::storage::{Storage, given};

/// Our defaults, then the `site` files, then the job.
pub(super) fn merged(site: Properties, storage: &Storage) -> Properties {
    let timeout = storage.timeout().as_millis().to_string();
    let defaults = [
        // More would hide a wrong address for minutes. An outage is waited out a level above.
        ("dfs.client.failover.max.attempts", "4"),
        ("dfs.client.socket-timeout", &timeout),
        // Hadoop's own client goes on with two of three DataNodes, where this one wants a third.
        ("dfs.client.block.write.replace-datanode-on-failure.best-effort", "true"),
    ];
    let mut properties = Properties::from(defaults.map(|(key, value)| (key.into(), value.into())));
    properties.extend(site);
    if given(&storage.kerberos_principal).is_some() {
        properties.insert("hadoop.security.authentication".into(), "kerberos".into());
    }
    let mut properties = hadoop::merged(properties, &storage.hadoop_config);
    // Hadoop trims the items of a list, and the client would pass over one with a space.
    for value in properties.values_mut() {
        *value = value.split(',').map(str::trim).collect::<Vec<_>>().join(",");
    }
    properties
}

/// Traffic is signed or encrypted only after a Kerberos login, and then as strongly as the cluster
/// offers. Fails if `properties` ask for that without one.
pub(super) fn check_protection(properties: &Properties, has_principal: bool) -> Result<()> {
    let value = |key: &str| properties.get(key).map(|value| value.trim().to_ascii_lowercase());
    if has_principal || value("hadoop.security.authentication").is_some_and(|way| way == "kerberos")
    {
        return Ok(());
    }
    for key in
        ["hadoop.rpc.protection", "dfs.data.transfer.protection", "dfs.encrypt.data.transfer"]
    {
        let Some(wanted) = value(key) else { continue };
        if !wanted.split(',').any(|level| ["", "authentication", "false"].contains(&level.trim())) {
            return Err(Error::new(format!("`{key}` is `{wanted}`, which needs Kerberos"))
                .help("log in with Kerberos, or set it to \"\" in `hadoopConfig`"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn site_files_overrule_our_defaults_and_their_lists_are_trimmed() {
        let site = [("dfs.client.socket-timeout", "7"), ("dfs.ha.namenodes.w", "nn1,\n  nn2")];
        let site = site.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let properties = merged(site.into(), &Storage::default());
        assert_eq!(properties["dfs.client.socket-timeout"], "7");
        assert_eq!(properties["dfs.ha.namenodes.w"], "nn1,nn2");
    }
}
