//! `ftpreader` and `ftpwriter`: logins, host keys and names.

use std::fs;

use serde_json::{Value, json};

use super::csv;
use crate::support::{Job, Run, Sandbox, Store, merged, plugin, provided};

/// The keys by which these plugins reach `store`.
fn server(store: &Store, more: Value) -> Value {
    let (server, path) = store.server_and_path();
    let [protocol, host, port] = server.split(':').collect::<Vec<_>>()[..] else {
        panic!("{server}")
    };
    let keys = json!({
        "protocol": protocol, "host": host.trim_start_matches('/'), "port": port, "path": path,
        "username": store.storage["username"], "password": store.storage["password"],
        "keyPath": store.storage["keyFile"],
    });
    merged(keys, more)
}

fn write(sandbox: &Sandbox, server: Value) -> Run {
    sandbox.write("in.csv", "1,杭州,a\n");
    let files =
        json!({"fileName": "t", "suffix": ".gz", "compress": "gzip", "writeMode": "truncate"});
    let job = Job::new(csv("in.csv"), plugin("ftpwriter", merged(server, files)));
    sandbox.job_command(&job).env("HOME", sandbox.root()).run()
}

#[test]
#[ignore = "needs an FTP server; run tests/run"]
fn compressed_text_crosses_ftp_in_both_modes_needs_pyftpd() {
    let (sandbox, store) = (Sandbox::new(), Store::on("pyftpd"));
    for mode in ["PASV", "PORT"] {
        let server = server(&store, json!({"connectPattern": mode}));
        write(&sandbox, server.clone()).success();
        assert_eq!(
            sandbox.rows_of(plugin("ftpreader", merged(server, json!({"column": ["*"]})))),
            ["1|杭州|a"]
        );
    }
    let folder = provided("TEST_PYFTPD_FOLDER") + store.server_and_path().1;
    let names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap())
        .collect();
    assert!(
        matches!(&names[..], [only] if only.starts_with("t__") && only.ends_with(".gz")),
        "{names:?}"
    );

    let stranger = server(&store, json!({"password": "not-the-password"}));
    write(&sandbox, stranger)
        .failure()
        .says("check `username` and `password`")
        .never_says("not-the-password");
}

#[test]
#[ignore = "needs OpenSSH; run tests/run"]
fn a_host_key_is_checked_unless_the_job_says_otherwise_needs_sshd() {
    let (sandbox, store) = (Sandbox::new(), Store::on("sshd"));
    let unknown =
        write(&sandbox, server(&store, json!({}))).failure().says("is not known").says("hostKey");
    let fingerprint =
        unknown.stderr.split_whitespace().find(|word| word.starts_with("SHA256:")).unwrap();
    write(&sandbox, server(&store, json!({"hostKey": "SHA256:another"})))
        .failure()
        .says("not the expected one");
    for trust in [json!({"hostKey": fingerprint}), json!({"hostKey": "any"})] {
        write(&sandbox, server(&store, trust)).success();
    }
    sandbox.write(".ssh/known_hosts", fs::read(store.setting("knownHosts")).unwrap());
    write(&sandbox, server(&store, json!({}))).success();
}

#[test]
#[ignore = "needs rclone; run tests/run"]
fn sftp_takes_a_password_in_the_job_or_the_url_needs_rclone() {
    let (sandbox, store) = (Sandbox::new(), Store::on("rclone"));
    let password = store.setting("password");
    write(&sandbox, server(&store, json!({"hostKey": "any"}))).success();
    write(&sandbox, server(&store, json!({"hostKey": "any", "password": "wrong"})))
        .failure()
        .says("refuses the login");
    let path = store.url.replace("://", &format!("://tester:{password}@"));
    let reader = json!({"path": path, "storage": {"hostKey": "any"}, "column": ["_source_file"]});
    let rows = sandbox.rows_of(plugin("txtfilereader", reader));
    assert!(matches!(&rows[..], [only] if only.starts_with(&store.url)), "{rows:?}");
}

#[test]
#[ignore = "needs AsyncSSH; run tests/run"]
fn an_old_server_gets_weak_algorithms_on_request_and_the_password_at_its_prompt_needs_asyncssh() {
    let (sandbox, store) = (Sandbox::new(), Store::on("asyncssh"));
    let rows = super::save_noise(&sandbox, "in.csv", 1000);
    let load = |store: &Store| {
        sandbox.run_job(&Job::new(super::csv("in.csv"), store.plugin("parquetwriter", json!({}))))
    };
    load(&store).failure().says("weakAlgorithms");
    let weak = store.with(json!({"weakAlgorithms": true}));
    load(&weak.with(json!({"password": "wrong"}))).failure().says("refuses the login");
    load(&weak).success();
    assert_eq!(sandbox.rows_of(weak.plugin("parquetreader", json!({}))), rows);
}
