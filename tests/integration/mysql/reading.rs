use super::*;

on_both_servers! {
    fn a_float_keeps_its_digits_on_a_compatible_server(database) {
        database.sql("CREATE TABLE src (f float); INSERT INTO src VALUES (16777215), (1.2345678)");
        let reader = named(database.reader("src", json!({})), "oceanbasev10reader");
        assert_eq!(read(reader), ["1.2345678", "16777215"]);
    }

    fn awkward_numbers_and_times_as_text(database) {
        database.sql(
            "CREATE TABLE src (a tinyint(1), b time(6), c bit(1), d bit(12), e decimal(18,2), f double, g int(4) zerofill);
             INSERT INTO src VALUES (7, '700:01:02', 1, 0xA05, 8888888888888888.01, 1e-5, 3),
                                    (-3, '-12:00:00', 0, 0, -0.05, 100, NULL)",
        );
        let rows = [
            "-3|-12:00:00|false|0|-0.05|100|null",
            "7|700:01:02|true|2565|8888888888888888.01|0.00001|3",
        ];
        assert_eq!(read(database.reader("src", json!({}))), rows);
        assert_eq!(read(named(database.reader("src", json!({})), "dorisreader")), rows);
    }

    fn the_zero_date_is_null_and_month_zero_is_dirty(database) {
        database.sql(
            "SET sql_mode = ''; CREATE TABLE src (a date, b datetime);
             INSERT INTO src VALUES (0, 0), ('2031-00-09', 0), ('0007-03-04', '0007-03-04')",
        );
        for name in ["mysqlreader", "starrocksreader"] {
            let job = Job::new(named(database.reader("src", json!({})), name), text_writer());
            let sandbox = run(job.allowing_dirty_rows());
            assert_eq!(sandbox.lines("out"), ["0007-03-04|0007-03-04 00:00:00", "null|null"]);
            assert!(matches!(&dirty(&sandbox)[..], [(_, reason)] if reason.contains("2031-00-09")));
        }
    }

    fn computed_columns_keep_their_values(database) {
        database.sql(
            "CREATE TABLE src (b bit(12), e enum('x', 'y'), d decimal(5,2), t tinyint, j json);
             INSERT INTO src VALUES (0xA05, 'y', 999.99, 127, '[1]'), (0xA05, 'y', 999.99, 127, '[1]')",
        );
        let sql = "SELECT b, MAX(b), COALESCE(b, b), (SELECT b FROM src LIMIT 1), e, MIN(e), SUM(d), AVG(d), \
                   MAX(t), SUM(t), d * d, NULL, 0.001, MIN(JSON_UNQUOTE(j)) FROM src GROUP BY b, e, d ORDER BY 7";
        let row = "2565|2565|2565|2565|y|y|1999.98|999.990000|127|254|999980.0001|null|0.001|[1]";
        assert_eq!(read(query(database, sql)), [row]);
    }

    fn text_arrives_in_utf8_whatever_the_session_sets(database) {
        database.sql(
            "CREATE TABLE src (`单 价` varchar(9) CHARSET gbk, b varchar(9) CHARSET latin1, c text);
             INSERT INTO src VALUES ('杭州', 'é', '😀')",
        );
        let parameters = json!({"session": ["SET NAMES latin1"], "where": "`单 价` = '杭州'"});
        assert_eq!(read(database.reader("src", parameters)), ["杭州|é|😀"]);
    }

    fn mandatory_encoding_decodes_the_stored_bytes(database) {
        database.sql(
            "CREATE TABLE src (id int, a varchar(9) CHARSET latin1);
             INSERT INTO src VALUES (1, x'BABCD6DD'), (2, NULL), (3, x'BA')",
        );
        let reader = database.reader("src", json!({"mandatoryEncoding": "GBK"}));
        let sandbox = run(Job::new(reader, text_writer()).allowing_dirty_rows());
        assert_eq!(sandbox.lines("out"), ["1|杭州", "2|null"]);
        assert_eq!(dirty(&sandbox).len(), 1);
    }

    fn rows_around_and_above_the_longest_packet_are_copied(database) {
        // With its header, one of these rows fills a packet exactly.
        let rows: Vec<String> = [16_777_208, 16_777_209, 16_777_210, 5, 20_000_000]
            .map(|length| format!("(LEFT(REPEAT('0123456789', 2000000), {length}))"))
            .into();
        database.sql(&format!(
            "CREATE TABLE src (a longblob); CREATE TABLE dst LIKE src; INSERT INTO src VALUES {}",
            rows.join(",")
        ));
        run(copy(database));
        let digests =
            |table| database.sql(&format!("SELECT LENGTH(a), CRC32(a) FROM {table} ORDER BY 1"));
        assert_eq!(digests("dst"), digests("src"));
    }

    fn an_error_after_the_first_rows_fails_the_job(database) {
        add_numbers(database, 4);
        let reader = database.reader("numbers", json!({"column": ["9223372036854766807 + n"]}));
        let sandbox = Sandbox::new();
        sandbox.run_job(&Job::new(reader, text_writer())).failure().says("out of range");
        assert!(sandbox.files("out").is_empty());
    }
}

#[test]
#[ignore = "needs MariaDB and Python; run tests/run"]
fn parquet_gets_signed_types_and_wide_decimals_as_text_needs_mariadb_needs_python() {
    const WIDE: &str = "12345678901234567890123456789012345.123456789012345678901234567890";
    let database = MySql::mariadb();
    database.sql(&format!(
        "CREATE TABLE src (a int unsigned, b bigint unsigned, c decimal(65,30), d time(6), e tinyint(1), f datetime(6));
         INSERT INTO src VALUES (4000000000, 18446744073709551615, {WIDE}, '-12:00:00.5', 7, '1969-12-31 23:59:59.5')"
    ));
    let sandbox = run(Job::new(
        database.reader("src", json!({})),
        plugin("parquetwriter", json!({"path": "out"})),
    ));
    let row = format!("4000000000|18446744073709551615|{WIDE}|-12:00:00.5|7|1969-12-31 23:59:59.5");
    assert_eq!(sandbox.duckdb("FROM 'out/*.parquet'"), [row]);
    let types = sandbox.duckdb("SELECT typeof(COLUMNS(*)) FROM 'out/*.parquet'");
    assert_eq!(types, ["BIGINT|DECIMAL(20,0)|VARCHAR|VARCHAR|TINYINT|TIMESTAMP"]);
}
