use std::net::TcpListener;
use std::time::Duration;

use super::proxy::Proxy;
use super::*;

const ONE_ROW: &str = "CREATE TABLE src AS SELECT 1 AS id; CREATE TABLE dst LIKE src";

fn check(job: &Job) -> crate::support::Run {
    let sandbox = Sandbox::new();
    sandbox.write_job(job);
    sandbox.run(["check", "job.json"])
}

on_both_servers! {
    fn tls_is_used_and_verified_as_the_url_says(database) {
        let cipher = |host: &str, properties: &str| {
            let url = format!("{}?{properties}", database.url().replace("127.0.0.1", host));
            at(query(database, "SHOW SESSION STATUS LIKE 'Ssl_cipher'"), &url)
        };
        let (ca, stranger) = (database.certificate("ca.pem"), database.certificate("stranger.pem"));
        assert_eq!(read(cipher("127.0.0.1", "useSSL=false")), ["Ssl_cipher|"]);
        for (host, properties) in [
            ("127.0.0.1", String::new()),
            ("127.0.0.1", format!("sslMode=VERIFY_IDENTITY&sslCa={ca}")),
            ("localhost", format!("ssl-mode=VERIFY_CA&ssl-ca={ca}")),
        ] {
            assert!(read(cipher(host, &properties))[0].starts_with("Ssl_cipher|TLS_"));
        }
        for (host, properties) in [
            ("127.0.0.1", format!("useSSL=true&verifyServerCertificate=true&sslCa={stranger}")),
            ("localhost", format!("sslMode=VERIFY_IDENTITY&sslCa={ca}")),
        ] {
            check(&Job::new(cipher(host, &properties), text_writer()))
                .failure()
                .says("certificate");
        }
    }

    fn an_awkward_password_logs_in_and_is_never_shown(database) {
        const PASSWORD: &str = r#"p@:/#%$x""#;
        database.sql(ONE_ROW);
        database.add_user(PASSWORD, "SELECT");
        let (user, plain) = (&database.name, format!("{}?useSSL=false", database.url()));
        let reader = |password: &str| {
            database.reader("src", json!({"username": user, "password": password}))
        };
        // On MySQL the first login goes by RSA, and the later ones by the server's cache.
        assert_eq!(read(at(reader(PASSWORD), &plain)), ["1"]);
        let native = format!("mysql://{user}:{PASSWORD}@127.0.0.1:{}/{user}", database.port);
        assert_eq!(read(at(reader(""), &native)), ["1"]);

        let sandbox = Sandbox::new();
        let from_environment = sandbox.job_command(&Job::new(reader(""), text_writer()));
        from_environment.env("MYSQL_PWD", PASSWORD).run().success().never_says("#%$x");
        let wrong = Job::new(reader(&format!("{PASSWORD}2")), text_writer());
        sandbox.run_job(&wrong).failure().says("Access denied").never_says("#%$x");
        assert!(!sandbox.text("report.json").contains("#%$x"));
    }

    fn check_names_what_is_missing(database) {
        database.sql(ONE_ROW);
        database.add_user("only-reads", "SELECT");
        let (reader, writer) =
            (database.reader("src", json!({})), database.writer("dst", json!({})));
        let fails = |reader: &Value, writer: &Value| {
            check(&Job::new(reader.clone(), writer.clone())).failure()
        };
        fails(&database.reader("nowhere", json!({})), &writer).says("nowhere");
        fails(&database.reader("src", json!({"column": ["nope"]})), &writer).says("nope");
        fails(&reader, &database.writer("nowhere", json!({}))).says("nowhere");
        fails(&reader, &database.writer("dst", json!({"column": ["idd"]})))
            .says("did you mean `id`");
        let reading_only = json!({"username": database.name, "password": "only-reads"});
        fails(&reader, &database.writer("dst", reading_only)).says("INSERT command denied");
        check(&Job::new(reader, writer)).success();
        assert_eq!(database.sql("SELECT COUNT(*) FROM dst"), ["0"]);
    }

    fn a_silent_host_is_given_up_for_the_next(database) {
        database.sql(ONE_ROW);
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, reader) = (silent.local_addr().unwrap(), database.reader("src", json!({})));
        let alone = at(reader.clone(), &format!("jdbc:mysql://{address}/x?connectTimeout=100"));
        check(&Job::new(alone, text_writer())).failure().says("did not answer");
        let both = database.url().replace("//", &format!("//{address},")) + "?connectTimeout=1500";
        assert_eq!(read(at(reader, &both)), ["1"]);
    }

    fn a_stalled_read_outlasts_the_servers_timeout(database) {
        add_numbers(database, 4);
        let proxy = Proxy::start(database, Duration::from_secs(6));
        let parameters = json!({"column": ["REPEAT('x', 4000)"]});
        let job = Job::new(at(database.reader("numbers", parameters), &proxy.url), text_writer());
        assert_eq!(run(job).report()["records"]["written"], 10_000);

        let kept = json!({"column": ["@@net_write_timeout"], "where": "n = 1", "keepServerTimeouts": true});
        assert_eq!(read(database.reader("numbers", kept)), ["2"]);
    }

    fn a_signal_ends_the_wait_for_a_query(database) {
        let (sandbox, sql) = (Sandbox::new(), "SELECT SLEEP(3000)");
        let mut running =
            sandbox.job_command(&Job::new(query(database, sql), text_writer())).spawn();
        let sleepers = "SELECT id FROM information_schema.PROCESSLIST WHERE db = DATABASE() AND state = 'User sleep'";
        running.wait_until("the query runs", |_| !database.sql(sleepers).is_empty());
        running.signal("TERM");
        running.wait().exits(143);
    }

    fn statements_may_be_several_but_load_no_local_file(database) {
        database.sql(ONE_ROW);
        let with = |sql: &str| {
            Job::new(
                database.reader("src", json!({})),
                database.writer("dst", json!({"preSql": [sql]})),
            )
        };
        run(with("SELECT 1; INSERT INTO dst VALUES (2); INSERT INTO dst VALUES (3)"));
        let sandbox = Sandbox::new();
        sandbox.write("mine.txt", "4\n");
        sandbox.run_job(&with("DO 1; DELETE FROM nowhere")).failure().says("nowhere");
        sandbox
            .run_job(&with("LOAD DATA LOCAL INFILE 'mine.txt' INTO TABLE dst"))
            .failure()
            .says("local");
        assert_eq!(database.sql("SELECT * FROM dst ORDER BY 1"), ["1", "2", "3"]);
    }

    fn a_server_that_is_no_replica_passes_check_slave(database) {
        database.sql(ONE_ROW);
        assert_eq!(read(database.reader("src", json!({"checkSlave": true}))), ["1"]);
    }
}

#[test]
#[ignore = "needs MySQL; run tests/run"]
fn the_public_key_is_not_fetched_if_the_url_forbids_it_needs_mysql() {
    let database = MySql::mysql();
    database.add_user("never-cached", "SELECT");
    let reader =
        database.reader("t", json!({"username": database.name, "password": "never-cached"}));
    let url = format!("{}?useSSL=false&allowPublicKeyRetrieval=false", database.url());
    check(&Job::new(at(reader, &url), text_writer())).failure().says("public key");
}
