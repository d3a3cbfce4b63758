//! `copy` and `preview` among a shell's pipes, formats and logins.

use std::os::unix::fs::PermissionsExt;

use crate::support::{BINARY, HttpServer, MySql, Postgres, Program, Response, Run, Sandbox, Store};

const ROWS: &str = "id,city,total,day\n1,杭州,2.50,2031-01-02\n2,,,\n";

/// Runs a script in which `$0` is the program.
fn shell(sandbox: &Sandbox, script: &str) -> Run {
    Program::new("bash", sandbox.root()).args(["-o", "pipefail", "-ec", script, BINARY]).run()
}

#[test]
fn every_format_goes_through_pipes() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", ROWS);
    for format in ["tsv", "csv.gz", "csv.xz", "jsonl", "parquet", "orc", "arrow", "avro"] {
        let script = format!(
            r#"cat in.csv | "$0" copy - - --from csv --to {format} --verify | "$0" copy - - --from {format}"#
        );
        assert_eq!(shell(&sandbox, &script).success().stdout, ROWS, "{format}");
    }
    let named =
        r#"mkfifo a.csv b.tsv; cat in.csv > a.csv & "$0" copy a.csv b.tsv & cat b.tsv; wait"#;
    assert_eq!(shell(&sandbox, named).success().stdout, ROWS.replace(',', "\t"));
    shell(&sandbox, r#""$0" copy - out.csv < in.csv"#).failure().says("--from");
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_failed_job_prints_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", format!("id,name\n{}", "1,a\n".repeat(200_000)));
    let run = shell(&sandbox, r#""$0" copy in.csv - -q | head -2"#).success();
    assert_eq!((&*run.stdout, &*run.stderr), ("id,name\n1,a\n", ""));
    assert_eq!(
        shell(&sandbox, r#"(cat in.csv; echo 1,2,3) | "$0" copy - - --from csv"#).failure().stdout,
        ""
    );
}

#[test]
fn a_query_a_type_and_a_limit_choose_what_is_copied() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", ROWS);
    let printed = |args: &[&str]| sandbox.run(args).success().stdout;
    assert_eq!(
        printed(&[
            "copy",
            "in.csv",
            "-",
            "--to",
            "jsonl",
            "--type",
            "total=string",
            "--type",
            "id=double",
            "--limit",
            "1"
        ]),
        "{\"id\":1.0,\"city\":\"杭州\",\"total\":\"2.50\",\"day\":\"2031-01-02\"}\n"
    );
    sandbox.run(["copy", "in.csv", "-", "--type", "total=int"]).failure().says("2.50");
    sandbox.run(["copy", "in.csv", "-", "--type", "totl=int"]).failure().says("`total`");

    sandbox.run(["copy", "in.csv", "sqlite://a.db?table=t"]).success();
    assert_eq!(
        printed(&["copy", "sqlite://a.db", "-", "--query", "SELECT id + 1 AS n FROM t;"]),
        "n\n2\n3\n"
    );
    assert_eq!(
        printed(&["copy", "sqlite://a.db?table=t", "-", "--select", "id", "--limit", "1"]),
        "id\n1\n"
    );
    assert_eq!(printed(&["copy", "in.csv", "-", "--select", "id", "--limit", "0"]), "id\n");
    for source in ["in.csv", "sqlite://a.db", "sqlite://a.db?table=t"] {
        let shown = printed(&["preview", source, "-n", "1"]);
        assert!(
            shown.contains("bigint") && shown.contains("杭州") && !shown.contains("NULL"),
            "{shown}"
        );
    }
}

#[test]
fn a_web_address_is_a_source() {
    let server = HttpServer::start(|request, _| match request.path.as_str() {
        "/in.csv?token=letmein" => Response::new(200, ROWS),
        _ => Response::new(404, "none"),
    });
    let (sandbox, url) = (Sandbox::new(), server.url.trim_end_matches('/'));
    let found = sandbox.run(["copy", &format!("{url}/in.csv?token=letmein"), "-"]).success();
    assert_eq!(found.never_says("letmein").stdout, ROWS);
    sandbox
        .run(["copy", &format!("{url}/no.csv?token=letmein"), "-"])
        .failure()
        .says("404")
        .never_says("letmein");
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn other_programs_read_and_write_arrow_and_avro_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", ROWS);
    for file in ["ours.arrow", "ours.avro"] {
        sandbox.run(["copy", "in.csv", file, "--verify"]).success();
    }
    let seen = sandbox.python(
        r#"import fastavro, lzma, pyarrow as pa, pyarrow.feather as feather
table, avro = feather.read_table("ours.arrow"), fastavro.reader(open("ours.avro", "rb"))
rows = list(avro)
print(rows == table.to_pylist(), rows[0]["total"], rows[0]["day"])
table = table.set_column(1, "city", table["city"].dictionary_encode())
feather.write_feather(table, "theirs.feather", compression="lz4")
with pa.ipc.new_stream("theirs.arrows", table.schema) as stream: stream.write_table(table)
with open("theirs.avro", "wb") as file: fastavro.writer(file, avro.writer_schema, rows, codec="deflate")
open("theirs.csv.xz", "wb").write(lzma.compress(open("in.csv", "rb").read()))"#,
    );
    assert_eq!(seen.trim(), "True 2.50 2031-01-02");
    for file in ["theirs.feather", "theirs.arrows", "theirs.avro", "theirs.csv.xz"] {
        assert_eq!(sandbox.run(["copy", file, "-"]).success().stdout, ROWS, "{file}");
        let (whole, cut) = (sandbox.read(file), format!("cut-{file}"));
        sandbox.write(&cut, &whole[..whole.len() - 20]);
        sandbox.run(["copy", &cut, "-"]).failure().says("cut short");
    }
}

fn write_privately(sandbox: &Sandbox, name: &str, text: String) {
    sandbox.write(name, text);
    std::fs::set_permissions(sandbox.path(name), std::fs::Permissions::from_mode(0o600)).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn the_login_of_psql_is_used_needs_postgres() {
    let (sandbox, database) = (Sandbox::new(), Postgres::new());
    let Postgres { name, port, user, password } = &database;
    let folder = database.sql("SHOW unix_socket_directories").remove(0);
    write_privately(
        &sandbox,
        ".pgpass",
        format!("# mine\n*:1:*:*:wrong\n*:{port}:*:{user}:{password}\n"),
    );
    sandbox
        .write(".pg_service.conf", format!("[shop]\nhost=127.0.0.1\nport={port}\ndbname={name}\n"));
    let ask = |url: &str| {
        let query = "SELECT current_database() AS d, inet_server_port() AS p";
        sandbox
            .command(["copy", url, "-", "--query", query])
            .env("HOME", sandbox.root())
            .env("PGUSER", user)
    };
    let over_tcp = format!("d,p\n{name},{port}\n");
    let by_variables =
        ask("postgres://").env("PGHOST", "127.0.0.1").env("PGPORT", port).env("PGDATABASE", name);
    assert_eq!(by_variables.run().success().never_says(password).stdout, over_tcp);
    assert_eq!(
        ask(&format!("postgres://127.0.0.1/{name}?port={port}")).run().success().stdout,
        over_tcp
    );
    assert_eq!(ask("postgres://?service=shop").run().success().stdout, over_tcp);
    let by_socket = ask(&format!("postgres:///{name}?host={folder}&port={port}"));
    assert_eq!(by_socket.run().success().stdout, format!("d,p\n{name},\n"));
    ask("postgres://?service=shop")
        .env("PGSSLMODE", "verify-full")
        .run()
        .failure()
        .says("certificate");
    ask("postgres://?service=shop&gssencmode=require").run().failure().says("`gssencmode`");
}

#[test]
#[ignore = "needs MariaDB; run tests/run"]
fn the_login_of_the_mysql_client_is_used_needs_mariadb() {
    let (sandbox, database) = (Sandbox::new(), MySql::mariadb());
    let MySql { name, port, user, password, .. } = &database;
    let socket = database.sql("SELECT @@socket").remove(0);
    database.sql(&format!("CREATE USER {name}@localhost IDENTIFIED BY 'local'; GRANT SELECT ON {name}.* TO {name}@localhost"));
    for (options, login) in [
        (
            format!("user={user}\npassword=\"{password}\"\nhost=127.0.0.1\nport={port}"),
            format!("{user}@127.0.0.1"),
        ),
        (format!("user={name}\npassword=local\nsocket={socket}"), format!("{name}@localhost")),
    ] {
        write_privately(&sandbox, ".my.cnf", format!("[client]\n{options}\n"));
        let ask = sandbox.command([
            "copy",
            &format!("mysql:///{name}"),
            "-",
            "--query",
            "SELECT user() AS u",
        ]);
        assert_eq!(ask.env("HOME", sandbox.root()).run().success().stdout, format!("u\n{login}\n"));
    }
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn an_aws_profile_reads_a_folder_of_any_format_needs_minio() {
    let (sandbox, store) = (Sandbox::new(), Store::minio());
    let [id, key, endpoint] = ["accessId", "accessKey", "endpoint"].map(|key| store.setting(key));
    sandbox.write(
        ".aws/credentials",
        format!("[lake]\naws_access_key_id = {id}\naws_secret_access_key = {key}\n"),
    );
    sandbox.write(
        ".aws/config",
        format!("[profile lake]\nendpoint_url = {endpoint}\n[profile far]\nsso_session = x\n"),
    );
    sandbox.write("in.csv", ROWS);
    let copy = |profile: &str, from: &str, to: &str| {
        let command = sandbox.command(["copy", from, to]).env("AWS_PROFILE", profile);
        let command = command.env("AWS_CONFIG_FILE", sandbox.path(".aws/config"));
        command.env("AWS_SHARED_CREDENTIALS_FILE", sandbox.path(".aws/credentials")).run()
    };
    copy("lake", "in.csv", &format!("{}/a.csv", store.url)).success();
    assert_eq!(
        copy("lake", &format!("{}/", store.url), "-").success().never_says(key).stdout,
        ROWS
    );
    copy("far", &format!("{}/", store.url), "-").failure().says("`sso_session`");
    copy("none", &format!("{}/", store.url), "-").failure().says("no AWS profile");
}
