//! The Python package, and the command `read` behind it.

use std::fs;

use crate::support::{Postgres, REPOSITORY, Sandbox, wait_until};

#[track_caller]
fn passes(sandbox: &Sandbox, script: &str) {
    sandbox.frames_python(script).run().success();
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_call_gives_the_report_or_raises_with_the_remedy_needs_frames() {
    let sandbox = Sandbox::new();
    sandbox.write("-in.csv", "id,name\n1,a\n2,b\n");
    passes(
        &sandbox,
        r#"
        import pathlib, pickle, typing
        def failure(call, *arguments, **options):
            try:
                call(*arguments, **options)
            except datax_arrow.Error as error:
                return error
            raise AssertionError("it has succeeded")

        report = datax_arrow.copy("-in.csv", pathlib.Path("out"), where="id > 1", verify=True, write={"compress": "zstd"})
        assert report["records"] == {"read": 2, "written": 1, "dirty": 0, "filtered": 1, "committed": 1}
        assert datax_arrow.Report.__required_keys__ <= report.keys() <= datax_arrow.Report.__annotations__.keys()
        assert duckdb.sql("FROM 'out/*.parquet'").fetchall() == [(2, "b")]

        error = pickle.loads(pickle.dumps(failure(datax_arrow.copy, "-in.csv", "out/")))
        assert "--mode" in error.remedy and error.remedy in str(error) and error.report["status"] == "failed"
        error = failure(datax_arrow.copy, "postgres://me:hidden-word@127.0.0.1:1/a", "out/", mode="apend")
        assert "apend" in error.message and "hidden-word" not in str(error), error

        for url in (pathlib.Path("postgres://me:hidden-word@db/a.b"), "postgresql+psycopg2://me:hidden-word@db/a"):
            error = failure(datax_arrow.read, url)
            assert "does not start with" in error.message and "hidden-word" not in str(error), error

        column = [{"type": "string", "value": "${word}"}]
        job = {"job": {"content": [{
            "reader": {"name": "streamreader", "parameter": {"sliceRecordCount": 1, "column": column}},
            "writer": {"name": "parquetwriter", "parameter": {"path": pathlib.Path("words")}}}]}}
        assert "word" in failure(datax_arrow.run, job).message
        datax_arrow.run(job, {"word": "a b=世界"}, channels=1)
        assert duckdb.sql("FROM 'words/*.parquet'").fetchall() == [("a b=世界",)]
    "#,
    );
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn every_flag_has_its_option_needs_frames() {
    passes(
        &Sandbox::new(),
        r#"
        import re, subprocess
        from datax_arrow._options import flag_of
        own = {"--help", "--log-file", "--log-format", "--quiet", "--report", "--verbose"}
        without = {"copy": {"--plan", "--print-job"}, "run": {"--params"}, "read": {"--tables", "--exclude"}}
        for command, left_out in without.items():
            usage = subprocess.check_output(["datax-arrow", command, "-h"], text=True)
            flags = set(re.findall(r"^  (?:-\w, |    )(--[\w-]+)", usage, re.M)) - own - left_out
            options = getattr(datax_arrow, command.title() + "Options").__annotations__
            assert flags == set(map(flag_of, options)), flags ^ set(map(flag_of, options))
    "#,
    );
}

#[test]
#[ignore = "needs Python and PostgreSQL; run tests/run"]
fn data_frames_go_there_and_back_needs_frames_needs_postgres() {
    let script = r#"
        import datetime, decimal
        url = os.environ["DB"]
        rows = [
            (1, "世界", decimal.Decimal("1.50"), datetime.datetime(2031, 1, 2, 3, 4, 5, 6), 0.1, b"\0", "x"),
            (2, None, None, None, None, None, None),
        ]
        table = pa.table(list(zip(*rows)), names=["id", "name", "price", "at", "share", "raw", "kind"])
        frames = {
            "arrow": table,
            "pandas": table.to_pandas().astype({"kind": "category"}),
            "polars": pl.from_arrow(table).cast({"kind": pl.Categorical}),
            "duckdb": duckdb.from_arrow(table),
        }
        for name, frame in frames.items():
            datax_arrow.copy(frame, f"{url}?table={name}", verify=True)
            stream = datax_arrow.read(f"{url}?table={name}")
            for _ in range(2):
                assert duckdb.sql("FROM stream ORDER BY id").fetchall() == rows, name
            assert pl.DataFrame(stream).sort("id").rows() == rows
            assert pd.DataFrame.from_arrow(stream).shape == (2, 7)
            assert stream.report["records"]["written"] == 2
        nothing = datax_arrow.read(url, query="SELECT id FROM arrow WHERE false").read_all()
        assert (nothing.num_rows, nothing.schema.names) == (0, ["id"])
    "#;
    let (sandbox, database) = (Sandbox::new(), Postgres::new());
    sandbox.frames_python(script).env("DB", database.copy_url()).run().success();
}

#[test]
#[ignore = "needs Python and PostgreSQL; run tests/run"]
fn no_stream_ends_early_in_silence_needs_frames_needs_postgres() {
    let script = r#"
        import subprocess
        def message_of(call):
            try:
                call()
            except Exception as error:
                return str(error)
            raise AssertionError("it has succeeded")

        def breaking():
            yield pa.record_batch({"n": [1]})
            raise ValueError("the source has broken")
        source = pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), breaking())
        assert "has broken" in message_of(lambda: datax_arrow.copy(source, "out/"))
        assert not os.path.exists("out")

        query = "SELECT 1 / (400000 - n) AS n FROM generate_series(1, 400000) n"
        stream = datax_arrow.read(os.environ["DB"], query=query)
        for read in (stream.read_all, lambda: duckdb.from_arrow(stream).sum("n").fetchall(), lambda: pl.DataFrame(stream)):
            assert "division by zero" in message_of(read)
        sent = subprocess.run(["datax-arrow", "read", os.environ["DB"], "--query", query], capture_output=True).stdout
        message_of(lambda: pa.ipc.open_stream(sent).read_all())

        with datax_arrow.read(os.environ["DB"], query="SELECT generate_series(1, 9000000)") as stream:
            batches = iter(stream)
            next(batches)
        assert "closed" in message_of(lambda: list(batches))
    "#;
    let (sandbox, database) = (Sandbox::new(), Postgres::new());
    sandbox.frames_python(script).env("DB", database.copy_url()).run().success();
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn no_index_and_no_unusual_type_is_lost_in_silence_needs_frames() {
    passes(
        &Sandbox::new(),
        r#"
        import decimal
        def copied(source):
            try:
                datax_arrow.copy(source, "out.parquet", mode="overwrite")
            except datax_arrow.Error as error:
                return error.message
            return duckdb.sql("FROM 'out.parquet'").fetchall()

        frame = pd.DataFrame({"id": [1, 2, 3], "n": [7, 8, 9]})
        assert copied(frame.set_index("id")) == [(7, 1), (8, 2), (9, 3)]
        assert copied(frame.iloc[[0, 2, 1]]) == [(1, 7), (3, 9), (2, 8)]
        assert "pandas.period" in copied(pd.DataFrame({"p": pd.period_range("2031-01", periods=2, freq="M")}))
        assert "arrow.opaque" in copied(duckdb.sql("SELECT [123::bignum] AS n"))
        assert "union" in copied(duckdb.sql("SELECT union_value(a := 1) AS u"))

        copied(duckdb.sql("SELECT 1.5::decimal(3, 1) AS price, [2.5::decimal(12, 1)] AS prices"))
        table = datax_arrow.read("out.parquet").read_all()
        assert table.schema.types == [pa.decimal128(3, 1), pa.list_(pa.decimal128(12, 1))], table.schema
        assert table.to_pylist() == [{"price": decimal.Decimal("1.5"), "prices": [decimal.Decimal("2.5")]}]
    "#,
    );
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_file_keeps_its_order_and_a_late_value_its_type_needs_frames() {
    let sandbox = Sandbox::new();
    let lines: String = (0..900_000).map(|row| format!("{row},{row}\n")).collect();
    sandbox.write("in.csv", format!("id,code\n{lines}900000,late\n"));
    passes(
        &sandbox,
        r#"
        table = datax_arrow.read("in.csv").read_all()
        assert table["id"].to_pylist() == list(range(900_001)) and table["code"][-1].as_py() == "late"
    "#,
    );
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_job_ends_with_its_caller_and_leaves_nothing_needs_frames() {
    for signal in ["INT", "KILL"] {
        let sandbox = Sandbox::new();
        let script = r#"
            import logging, signal
            signal.signal(signal.SIGINT, signal.default_int_handler)
            logging.basicConfig(level=logging.INFO)
            reader = {"sliceRecordCount": 10**12, "column": [{"type": "long", "value": 1}]}
            job = {"job": {"content": [{"reader": {"name": "streamreader", "parameter": reader},
                "writer": {"name": "txtfilewriter", "parameter": {"path": "out"}}}]}}
            datax_arrow.run(job, max_rate="1MiB")
        "#;
        let mut running = sandbox.frames_python(script).spawn();
        let is_writing = || sandbox.path("out").exists() && !sandbox.all_files("out").is_empty();
        running.wait_until("it writes", |_| is_writing());
        running.signal(signal);
        let run = running.wait().says("INFO:datax_arrow:");
        if signal == "INT" {
            run.says("KeyboardInterrupt");
            assert!(!is_writing());
        }
        wait_until("the job has cleared up", || !is_writing());
    }
}

#[test]
#[ignore = "needs Python and PostgreSQL; run tests/run"]
fn the_examples_of_the_manual_work_needs_frames_needs_postgres() {
    let (sandbox, database) = (Sandbox::new(), Postgres::new());
    let read = |name: &str| fs::read_to_string(format!("{REPOSITORY}/{name}")).unwrap();
    sandbox.write("orders.csv", read("datasets/orders.csv"));
    sandbox.write("job.json", read("conf/examples/stream-to-stream.json"));
    let page = read("docs/python.md").replace("postgres://me@db/shop", &database.copy_url());
    let blocks = page.split("```python\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    passes(&sandbox, &String::from_iter(blocks));
    assert_eq!(database.sql("SELECT count(*) FROM orders"), ["300"]);
}
