//! MongoDB, looked into with PyMongo.

use serde_json::{Value, json};

use super::{Row, Subject, dirty_columns, fresh_name, keeps_the_contract, row_of, text_source};
use crate::support::{Job, Sandbox, merged, plugin, provided};

/// A database, of which the collection `t` is used.
struct Mongo(String);

impl Mongo {
    fn run(&self, script: &str) -> String {
        Sandbox::new().pymongo(&self.0, script)
    }

    fn plugin(&self, role: &str, port: u16, more: Value) -> Value {
        let parameter = json!({
            "address": [format!("127.0.0.1:{port}")], "userName": "tester", "userPassword": self.password(), "authDb": "admin",
            "dbName": self.0, "collectionName": "t", "column": [{"name": "id", "type": "long"}, {"name": "note", "type": "string"}],
        });
        plugin(&format!("mongodb{role}"), merged(parameter, more))
    }
}

impl Subject for Mongo {
    fn port(&self) -> u16 {
        provided("TEST_MONGODB_PORT").parse().unwrap()
    }

    fn writer(&self, port: u16) -> Value {
        self.plugin("writer", port, json!({}))
    }

    fn reader(&self, port: u16) -> Value {
        self.plugin("reader", port, json!({}))
    }

    fn rows(&self) -> Vec<Row> {
        let rows: Vec<Value> =
            serde_json::from_str(&self.run("print(json.dumps(list(db.t.find({}, {'_id': 0}))))"))
                .unwrap();
        rows.iter().map(row_of).collect()
    }

    fn password(&self) -> String {
        provided("TEST_MONGODB_PASSWORD")
    }
}

mod needs_mongodb {
    use super::*;

    keeps_the_contract!("needs MongoDB; run tests/run", Mongo(fresh_name()));

    #[test]
    #[ignore = "needs MongoDB; run tests/run"]
    fn a_collection_is_verified() {
        let mongo = Mongo(fresh_name());
        let tamper = || drop(mongo.run("db.t.update_one({'id': 3}, {'$set': {'note': 'other'}})"));
        crate::contract::is_verified_until_it_changes(&mongo, tamper);
    }

    #[test]
    #[ignore = "needs MongoDB; run tests/run"]
    fn declared_types_are_stored_as_those_and_read_back() {
        let (sandbox, mongo) = (Sandbox::allowing_dirty_rows(), Mongo(fresh_name()));
        let kinds = [
            ("_id", "objectId"),
            ("n", "int"),
            ("money", "decimal"),
            ("at", "date"),
            ("flag", "bool"),
            ("doc", "json"),
            ("list", "Array"),
        ];
        let column = json!({"column": kinds.map(|(name, kind)| json!({"name": name, "type": kind, "splitter": ",", "itemtype": "long"}))});
        let good = [
            "00000000000000000000abcd",
            "-7",
            "12345678901234567890.10",
            "2031-01-02 03:04:05.678",
            "true",
            r#"{"a":[1,{"b":null}]}"#,
            "1,2",
        ];
        let bad = ["abcd", "2147483648", "1x", "soon", "perhaps", "{", "1,x"];
        let spoilt = |at: usize| {
            (0..7)
                .map(|own| if own == at { bad[own] } else { good[own] })
                .collect::<Vec<_>>()
                .join("|")
                + "\n"
        };
        let source = text_source(&sandbox, &(0..9).map(spoilt).collect::<String>());
        sandbox
            .job_command(&Job::new(source, mongo.plugin("writer", mongo.port(), column.clone())))
            .args(["--verify"])
            .run()
            .success()
            .says("duplicate key");
        assert_eq!(dirty_columns(&sandbox), ["_id", "c1", "money", "c3", "c4", "doc", "list", ""]);
        assert_eq!(
            mongo.run("print(*map(repr, db.t.find_one().values()))"),
            "ObjectId('00000000000000000000abcd') -7 Decimal128('12345678901234567890.10') datetime.datetime(2031, 1, 1, 19, 4, 5, 678000) \
             True {'a': [1, {'b': None}]} [1, 2]"
        );
        assert_eq!(sandbox.rows_of(mongo.plugin("reader", mongo.port(), column)), [good.join("|")]);
    }

    #[test]
    #[ignore = "needs MongoDB; run tests/run"]
    fn ids_and_values_of_mixed_types_are_all_read() {
        let (sandbox, mongo) = (Sandbox::allowing_dirty_rows(), Mongo(fresh_name()));
        mongo.run(
            "ids = [*range(3000), *map(str, range(500)), 0.5, float('nan'), None, {'a': 1}, MaxKey(), ObjectId()]
db.t.insert_many({'_id': id, 'in': {'n': n if n != 2500 else 2.5}, 'skip': n == 1} for n, id in enumerate(ids))",
        );
        let reader = mongo.plugin(
            "reader",
            mongo.port(),
            json!({"column": ["in.n"], "query": r#"{"skip": false}"#}),
        );
        let text = plugin("txtfilewriter", json!({"path": "out"}));
        sandbox.run_job(&Job::new(reader.clone(), text).channels(4)).success();
        let mut expected: Vec<String> = (0..3506)
            .filter(|n| *n != 1)
            .map(|n| if n == 2500 { "2.5".into() } else { n.to_string() })
            .collect();
        expected.sort();
        assert!(sandbox.lines("out") == expected);
        assert_eq!(sandbox.report()["tasks"]["total"], 4);

        // The sample has only whole numbers, so that is the column's type.
        sandbox
            .run_job(&Job::new(reader, plugin("parquetwriter", json!({"path": "typed"}))))
            .success()
            .says("2.5 is not a whole number");
        assert_eq!(sandbox.report()["records"]["written"], 3504);
    }

    #[test]
    #[ignore = "needs MongoDB; run tests/run"]
    fn a_new_collection_gets_its_key_and_no_time_is_cut() {
        let (sandbox, mongo) = (Sandbox::new(), Mongo(fresh_name()));
        sandbox.write("in.csv", "1,2031-01-02 03:04:05.678\n2,2031-01-02 03:04:05.678901\n");
        let column = json!([{"index": 0, "type": "long"}, {"index": 1, "type": "timestamp"}]);
        let reader = plugin("txtfilereader", json!({"path": "in.csv", "column": column}));
        let more = json!({"column": ["id", "at"], "writeMode": "update(id)"});
        let job = Job::new(reader, mongo.plugin("writer", mongo.port(), more));
        sandbox
            .run_job(&job.setting("errorLimit.record", 1))
            .success()
            .says("below the millisecond");
        let script =
            "print(*(it['at'] for it in db.t.find()), db.t.index_information()['id_1']['unique'])";
        assert_eq!(mongo.run(script), "2031-01-01 19:04:05.678000 True");
    }

    #[test]
    #[ignore = "needs MongoDB; run tests/run"]
    fn replacing_can_be_repeated_and_clearing_happens_once() {
        let (sandbox, mongo) = (Sandbox::new(), Mongo(fresh_name()));
        mongo.run("db.t.insert_many([{'id': 1, 'old': 1}, {'id': 8}, {'id': 9}])");
        let more = json!({
            "writeMode": {"isReplace": "true", "replaceKey": "id"},
            "preSql": {"type": "remove", "item": [{"name": "id", "condition": "$gt", "value": 8}]},
        });
        let job = Job::new(
            text_source(&sandbox, "1|a\n2|b\n2|c\nNULL|d\n"),
            mongo.plugin("writer", mongo.port(), more),
        );
        let job = job.setting("errorLimit.record", 1);
        sandbox.run_job(&job).failure().says("no unique index on exactly `id`");
        mongo.run("db.t.create_index('id', unique=True)");
        for _ in 0..2 {
            sandbox.run_job(&job).success();
            assert_eq!(
                mongo.run("print(*db.t.find({}, {'_id': 0}).sort('id'))"),
                "{'id': 1, 'note': 'a'} {'id': 2, 'note': 'c'} {'id': 8}"
            );
        }
        let wrong = job.set("job.content.0.writer.parameter.userPassword", "wrong");
        sandbox.run_job(&wrong).failure().says("check `userName`");
    }
}
