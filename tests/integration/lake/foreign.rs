//! Tables that other tools have written.

use super::{FOLDER, ORDERS, copying, load, rows, script};
use crate::support::Sandbox;

#[test]
#[ignore = "needs readers of Iceberg; run tests/run"]
fn a_table_of_pyiceberg_is_read_through_all_its_changes_needs_iceberg() {
    let sandbox = Sandbox::new();
    let files = script(
        &sandbox,
        r#"
        import pyarrow.parquet as pq
        from pyiceberg.transforms import BucketTransform
        from pyiceberg.types import LongType, StringType
        for version in "12":
            first = pa.table({"id": pa.array([1, 2, 3], pa.int32()), "old": ["a", "b", None], "城": ["杭", "州", "杭"],
                              "who": [{"x": 1, "y": 2}, None, {"x": 3, "y": None}]})
            t = catalog().create_table(f"shop.t{version}", first.schema, properties={"format-version": version})
            pq.write_table(first.slice(2), "plain.parquet")
            t.add_files([os.path.abspath("plain.parquet")])
            t.update_spec().add_identity("城").add_field("id", BucketTransform(2)).commit()
            t.append(first.slice(0, 2))
            t.manage_snapshots().create_tag(t.current_snapshot().snapshot_id, "early").commit()
            t.update_schema().rename_column("old", "name").update_column("id", LongType()).delete_column("who.x").commit()
            t.update_schema().add_column("old", StringType()).commit()
            t.append(pa.Table.from_pylist([{"id": 2**40, "name": "d", "old": "new"}], t.schema().as_arrow()))
            t.delete("id = 2")
            print(t.metadata_location)
        "#,
    );
    for file in files {
        let url = format!("iceberg+{file}");
        let flags = ["--select", "id, name, 城, who['y'] AS y, old"];
        assert_eq!(rows(&sandbox, &url, &flags), ["1,a,杭,2,", "1099511627776,d,,,new", "3,,杭,,"]);
        assert_eq!(
            rows(&sandbox, &url, &["--where", "id = 1 OR 城 IS NULL", "--select", "name"]),
            ["a", "d"]
        );
        assert_eq!(
            rows(&sandbox, &format!("{url}?ref=early"), &["--select", "id, old"]),
            ["1,a", "2,b", "3,"]
        );
    }
    copying(&sandbox, "iceberg+file://theirs?table=shop.t2", "-", "")
        .run()
        .failure()
        .says("belongs to another catalog");
}

/// No tool here writes all kinds of deletes, so this adds a snapshot of them to our table.
const WITH_DELETES: &str = r#"
import json, struct, zlib, fastavro, pyarrow.parquet as pq
from pyroaring import BitMap64

def add_deletes(folder, make, version=2):
    found, folder = table(folder), os.path.abspath(folder)
    metadata = json.load(open(found.metadata_location))
    data = sorted((task.file.record_count, task.file.file_path) for task in found.scan().plan_files())[-1][1]
    def read(path):
        reader = fastavro.reader(open(path[7:], "rb"))
        return json.loads(reader.metadata["avro.schema"]), list(reader), {k: v for k, v in reader.metadata.items() if "avro" not in k}
    list_schema, manifests, list_header = read(found.current_snapshot().manifest_list)
    schema, entries, header = read(manifests[0]["manifest_path"])
    for name, id in ("content_offset", 144), ("content_size_in_bytes", 145):
        schema["fields"][4]["type"]["fields"].append({"name": name, "type": ["null", "long"], "default": None, "field-id": id})
    path, number = f"{folder}/data/deletes", metadata["last-sequence-number"] + 1
    file = {"file_path": f"file://{path}", "file_format": "PARQUET", "partition": {}, "record_count": 2} | make(path, data)
    entry = {"status": 1, "snapshot_id": 7, "data_file": file | {"file_size_in_bytes": os.path.getsize(path)}}
    with open(f"{folder}/metadata/m.avro", "wb") as out:
        fastavro.writer(out, schema, [entry], metadata=header | {"content": "deletes"})
    manifests.append(manifests[0] | {"manifest_path": f"file://{out.name}", "manifest_length": os.path.getsize(out.name),
        "content": 1, "sequence_number": number, "min_sequence_number": number, "added_snapshot_id": 7, "added_rows_count": 2})
    with open(f"{folder}/metadata/list.avro", "wb") as out:
        fastavro.writer(out, list_schema, manifests, metadata=list_header)
    metadata["snapshots"].append({"snapshot-id": 7, "parent-snapshot-id": metadata["current-snapshot-id"], "sequence-number": number,
        "timestamp-ms": metadata["last-updated-ms"], "manifest-list": f"file://{out.name}", "summary": {"operation": "delete"}, "schema-id": 0})
    metadata |= {"current-snapshot-id": 7, "last-sequence-number": number, "refs": {}, "format-version": version, "next-row-id": 0}
    json.dump(metadata, open(found.metadata_location, "w"))

def column(name, id, values):
    return pa.field(name, pa.array(values).type, metadata={"PARQUET:field_id": str(id)}), values

def save(path, *columns):
    pq.write_table(pa.table([values for _, values in columns], schema=pa.schema(field for field, _ in columns)), path)

def positions(path, data):
    save(path, column("file_path", 2147483546, [data, data]), column("pos", 2147483545, [1, 3]))
    return {"content": 1}

def equalities(path, data):
    save(path, column("note", 2, ["b", None]))
    return {"content": 2, "equality_ids": [2]}

def vector(path, data):
    body = bytes.fromhex("d1d33964") + BitMap64([1, 3]).serialize()
    blob = struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))
    footer = json.dumps({"blobs": [{"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1,
        "offset": 4, "length": len(blob), "properties": {"referenced-data-file": data, "cardinality": "2"}}]}).encode()
    open(path, "wb").write(b"PFA1" + blob + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1")
    return {"content": 1, "file_format": "PUFFIN", "referenced_data_file": data, "content_offset": 4, "content_size_in_bytes": len(blob)}

for make in positions, equalities, vector:
    folder = "lake/shop/orders_" + make.__name__
    add_deletes(folder, make, 3 if make == vector else 2)
    print(*texts(duck.sql(f"SELECT id FROM iceberg_scan('{folder}')").to_arrow_table()))
"#;

#[test]
#[ignore = "needs readers of Iceberg; run tests/run"]
fn each_kind_of_delete_is_applied_as_duckdb_applies_it_needs_iceberg() {
    let sandbox = Sandbox::new();
    let tables = ["positions", "equalities", "vector"].map(|kind| format!("{ORDERS}_{kind}"));
    for table in &tables {
        load(&sandbox, "id,note\n1,a\n2,b\n3,c\n4,\n", table, "--write primaryKey=id").success();
        load(&sandbox, "id,note\n5,e\n6,f\n", table, "--mode append").success();
    }
    assert_eq!(script(&sandbox, WITH_DELETES), ["1 3 5 6"; 3]);
    for table in &tables {
        assert_eq!(
            rows(&sandbox, table, &["--read", "column=id"]),
            ["1", "3", "5", "6"],
            "{table}"
        );
    }
    for table in &tables[..2] {
        load(&sandbox, "id,note\n3,b\n", table, "--mode upsert").success();
        assert_eq!(rows(&sandbox, table, &[]), ["1,a", "3,b", "5,e", "6,f"], "{table}");
    }
    load(&sandbox, "id,note\n3,b\n", &tables[2], "--mode append")
        .failure()
        .says("format version 3");
    assert_eq!(
        script(&sandbox, &format!("agreed('{FOLDER}_positions', 'id', 'id = 2')")),
        ["1", "3", "5", "6", "0 of 4"]
    );
}

#[test]
#[ignore = "needs readers of Iceberg; run tests/run"]
fn the_tables_of_duckdb_and_of_chdb_are_read_needs_iceberg() {
    let sandbox = Sandbox::new();
    script(
        &sandbox,
        r#"
        os.mkdir("lake")
        lake = os.path.abspath("lake")
        duck.execute(f"COPY (SELECT 1 a, '杭' b, 1.5::decimal(9,2) c, DATE '2031-01-02' d, [1, 2] e) TO '{lake}/duck' (FORMAT iceberg)")
        chdb.query(f"""SET allow_experimental_insert_into_iceberg = 1;
            CREATE TABLE t (a Int64, b Nullable(String)) ENGINE = IcebergLocal('{lake}/click/') PARTITION BY a;
            INSERT INTO t VALUES (1, 'x'), (2, NULL), (2, 'y'); ALTER TABLE t DELETE WHERE b = 'y'""")
        "#,
    );
    let [duck, click] = ["duck", "click"].map(|name| format!("iceberg+file://lake?table={name}"));
    assert_eq!(rows(&sandbox, &duck, &[]), ["1,杭,1.50,2031-01-02,\"[1,2]\""]);
    assert_eq!(rows(&sandbox, &click, &[]), ["1,x", "2,"]);
    load(&sandbox, "a\n3\n", &duck, "--mode append").failure().says("can only be read");
    load(&sandbox, "a,b\n2,z\n", &click, "--mode upsert --write primaryKey=a").success();
    assert_eq!(script(&sandbox, "agreed('lake/click', 'a, b', 'a = 2')"), ["1|x", "2|z", "1 of 2"]);
}
