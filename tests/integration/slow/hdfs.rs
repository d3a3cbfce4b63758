//! HDFS with nodes that die or fall silent, across a failover, and with Kerberos.

use serde_json::json;

use super::hadoop::Cluster;
use crate::stores::{csv, save_noise};
use crate::support::{Job, Program, Sandbox, Store, plugin, provided};

/// Little memory, so that a writer cannot keep all of a file.
fn command(sandbox: &Sandbox, job: Job) -> Program {
    let job = job.set("core.container.task.failOver.maxRetryTimes", 1).channels(1);
    sandbox.job_command(&job).args(["--outage-timeout", "300", "--memory", "32MiB"])
}

fn write(sandbox: &Sandbox, store: &Store) -> Program {
    let options = json!({"singleFile": true, "fileName": "f", "fieldDelimiter": "|"});
    command(sandbox, Job::new(csv("in.csv"), store.plugin("txtfilewriter", options)))
}

fn read(sandbox: &Sandbox, store: &Store) -> Program {
    let reader = store.plugin("txtfilereader", json!({"column": ["*"]}));
    command(
        sandbox,
        Job::new(reader, plugin("txtfilewriter", json!({"path": "out", "writeMode": "truncate"}))),
    )
}

fn as_hadoop_reads(cluster: &Cluster, store: &Store) -> Vec<String> {
    let text = cluster.shell(&["-cat", &format!("{}/f", store.url)]).stdout;
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

#[test]
#[ignore = "needs Hadoop; run tests/run --slow"]
fn a_silent_and_then_dead_data_node_fails_no_job_needs_hadoop() {
    let (sandbox, mut cluster) = (Sandbox::new(), Cluster::start(1, 3, &[], &[]));
    let rows = save_noise(&sandbox, "in.csv", 200_000);
    let (before, after) = (cluster.store("before", json!({})), cluster.store("after", json!({})));
    write(&sandbox, &before).run().success();

    cluster.data_nodes[0].signal("STOP");
    read(&sandbox, &before).run().success();
    assert!(sandbox.lines("out") == rows);

    drop(cluster.data_nodes.remove(0));
    write(&sandbox, &after).run().success().says("trying again");
    assert!(as_hadoop_reads(&cluster, &after) == rows);
    assert_eq!(cluster.shell(&["-stat", "%r", &format!("{}/f", after.url)]).stdout, "3\n");
}

#[test]
#[ignore = "needs Hadoop; run tests/run --slow"]
fn a_failover_and_a_silent_name_node_fail_no_job_needs_hadoop() {
    let (sandbox, cluster) = (Sandbox::new(), Cluster::start(2, 1, &[], &[]));
    let (rows, store) = (save_noise(&sandbox, "in.csv", 500_000), cluster.store("a", json!({})));
    let mut job = write(&sandbox, &store).args(["--max-rate", "500KiB"]).spawn();
    job.wait_until("it writes", |_| {
        cluster.name_nodes[0].stderr().matches("BLOCK* allocate").count() > 2
    });
    cluster.make("Standby", 0);
    job.wait_until("it waits", |job| job.stderr().contains("trying again"));
    cluster.make("Active", 1);
    job.wait().success();
    assert!(as_hadoop_reads(&cluster, &store) == rows);

    cluster.name_nodes[0].signal("STOP");
    read(&sandbox, &store).run().success().never_says("trying again");
    assert!(sandbox.lines("out") == rows);
}

#[test]
#[ignore = "needs Hadoop and Kerberos; run tests/run --slow"]
fn a_keytab_opens_a_cluster_that_encrypts_its_calls_needs_hadoop_needs_kdc() {
    let realm = provided("TEST_KDC_FOLDER");
    let (config, keytab) = (format!("{realm}/krb5.conf"), format!("{realm}/hdfs.keytab"));
    let properties = [
        ("hadoop.security.authentication", "kerberos"),
        ("hadoop.rpc.protection", "privacy"),
        ("dfs.block.access.token.enable", "true"),
        ("ignore.secure.ports.for.testing", "true"),
        ("dfs.namenode.kerberos.principal", "hdfs/localhost@EXAMPLE.TEST"),
        ("dfs.datanode.kerberos.principal", "hdfs/localhost@EXAMPLE.TEST"),
        ("dfs.web.authentication.kerberos.principal", "HTTP/localhost@EXAMPLE.TEST"),
        ("dfs.namenode.keytab.file", &keytab),
        ("dfs.datanode.keytab.file", &keytab),
        ("dfs.web.authentication.kerberos.keytab", &keytab),
    ];
    let java = [
        format!("-Djava.security.krb5.conf={config}"),
        "--add-exports=java.security.jgss/sun.security.krb5=ALL-UNNAMED".to_owned(),
    ];
    let cluster = Cluster::start(
        1,
        1,
        &properties.map(|(key, value)| (key.to_owned(), value.to_owned())),
        &java,
    );
    let sandbox = Sandbox::new();
    let rows = save_noise(&sandbox, "in.csv", 100_000);
    let run = |program: Program| {
        program.env("KRB5_CONFIG", &config).env("KRB5CCNAME", "MEMORY:none").run()
    };

    run(write(&sandbox, &cluster.store("a", json!({}))))
        .failure()
        .says("kinit")
        .never_says("trying again");
    let login = json!({"kerberosPrincipal": "tester@EXAMPLE.TEST", "kerberosKeytabFilePath": format!("{realm}/tester.keytab")});
    let store = cluster.store("a", login);
    run(write(&sandbox, &store)).success();
    run(read(&sandbox, &store)).success();
    assert!(sandbox.lines("out") == rows);
}
