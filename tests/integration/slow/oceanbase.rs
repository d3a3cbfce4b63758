//! OceanBase in MySQL mode.

use serde_json::json;

use crate::support::{Job, Program, Sandbox, plugin, provided};

#[test]
#[ignore = "needs OceanBase; run tests/run --slow"]
fn bits_and_other_values_arrive_as_they_are_needs_seekdb() {
    let (sandbox, socket) = (Sandbox::new(), provided("TEST_SEEKDB_SOCKET"));
    let sql = |statements: &str| {
        let login = [
            "--no-defaults",
            "-BN",
            "--default-character-set=utf8mb4",
            "-uroot",
            "-S",
            &socket,
            "test",
            "-e",
        ];
        Program::new("mariadb", sandbox.root())
            .args(login)
            .args([statements])
            .run()
            .success()
            .stdout
    };
    sql("CREATE TABLE src (id int PRIMARY KEY, bits bit(8), wide bit(64), price decimal(9,2), at datetime(6), note varchar(9));
         INSERT INTO src VALUES (1, 5, 1 << 63, -0.50, '2031-01-02 03:04:05.000006', '杭州'), (2, 49, 12594, NULL, NULL, '');
         CREATE TABLE dst LIKE src");
    let url = format!("jdbc:oceanbase://localhost/test?socket={socket}");
    let table = |name: &str, url, table: &str| {
        plugin(
            name,
            json!({"username": "root", "column": ["*"], "connection": [{"jdbcUrl": url, "table": [table]}]}),
        )
    };
    for product in ["mysql", "oceanbasev10"] {
        let reader = table(&format!("{product}reader"), json!([url]), "src");
        assert_eq!(
            sandbox.rows_of(reader.clone()),
            [
                "1|5|9223372036854775808|-0.50|2031-01-02 03:04:05.000006|杭州",
                "2|49|12594|NULL|NULL|"
            ]
        );
        sql("DELETE FROM dst");
        sandbox
            .run_job(&Job::new(reader, table(&format!("{product}writer"), json!(url), "dst")))
            .success();
        let rows = |table| {
            sql(&format!("SELECT id, bits + 0, wide + 0, price, at, note FROM {table} ORDER BY id"))
        };
        assert_eq!(rows("dst"), rows("src"));
    }
}
