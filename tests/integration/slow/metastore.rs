//! A Hive Metastore that asks for Kerberos.

use std::net::TcpStream;

use crate::support::{Program, REPOSITORY, Sandbox, free_port, provided};

#[test]
#[ignore = "needs a metastore and Kerberos; run tests/run --slow"]
fn a_keytab_opens_it_with_and_without_encryption_needs_metastore_needs_kdc() {
    let realm = provided("TEST_KDC_FOLDER");
    for protection in ["auth", "auth-conf"] {
        let (sandbox, port) = (Sandbox::new(), free_port());
        let login = format!(
            "com.sun.security.jgss.accept {{ com.sun.security.auth.module.Krb5LoginModule required isInitiator=false \
             useKeyTab=true storeKey=true keyTab=\"{realm}/hdfs.keytab\" principal=\"hdfs/localhost\"; }};"
        );
        sandbox.write("login.conf", login);
        let mut server = Program::new("java", sandbox.root())
            .args([
                "-XX:TieredStopAtLevel=1",
                "-Djava.security.auth.login.config=login.conf",
                "-Djavax.security.auth.useSubjectCredsOnly=false",
            ])
            .args([
                &format!("-Djava.security.krb5.conf={realm}/krb5.conf"),
                "-cp",
                &provided("TEST_METASTORE_JARS"),
            ])
            .args([
                format!("{REPOSITORY}/tests/runner/Metastore.java"),
                sandbox.path("tables").display().to_string(),
                port.to_string(),
                protection.to_owned(),
            ])
            .spawn();
        server.wait_until("it listens", |_| TcpStream::connect(("127.0.0.1", port)).is_ok());

        sandbox.write("in.csv", "id,day\n1,a\n");
        let copy = |from: &str, to: &str| {
            sandbox
                .command(["copy", from, to])
                .env("KRB5_CONFIG", format!("{realm}/krb5.conf"))
                .run()
        };
        let keys = format!(
            "metastorePrincipal=hdfs/_HOST&kerberosPrincipal=tester&kerberosKeytabFilePath={realm}/tester.keytab"
        );
        for (scheme, table) in [("hive", "plain"), ("iceberg+hive", "ice")] {
            let url = format!("{scheme}://localhost:{port}/shop?table={table}");
            copy("in.csv", &format!("{url}&{keys}&partitionBy=day")).success();
            assert_eq!(copy(&format!("{url}&{keys}"), "-").success().stdout, "id,day\n1,a\n");
            copy(&url, "-").failure().says("metastorePrincipal");
            copy(&format!("{url}&{}", keys.replace("hdfs/", "nobody/")), "-")
                .failure()
                .says("not found in Kerberos database");
        }
    }
}
