//! Azure Blob Storage, as Azurite has it.

use crate::stores::{
    every_format_replaces_its_partitions_only_on_success, large_files_are_cut_and_come_back_whole,
};
use crate::support::{Sandbox, Store};

#[test]
#[ignore = "needs Azurite and Python; run tests/run --slow"]
fn files_are_replaced_and_read_as_on_other_stores_needs_azurite_needs_python() {
    let (sandbox, store) = (Sandbox::new(), Store::on("azurite"));
    let (key, host) =
        (store.setting("accessKey"), store.setting("endpoint").split('/').nth(2).unwrap());
    let client = format!(
        "import pyarrow.fs as fs, pyarrow.parquet as pq
azure = fs.AzureFileSystem('tester', account_key='{key}', blob_storage_authority='{host}',
    dfs_storage_authority='{host}', blob_storage_scheme='http', dfs_storage_scheme='http')\n"
    );
    sandbox.python(&format!("{client}azure.create_dir('lake')"));
    every_format_replaces_its_partitions_only_on_success(&store);

    let store = Store::on("azurite");
    large_files_are_cut_and_come_back_whole(&store);
    let file = format!("{}/parquet/part", store.url.trim_start_matches("az://"));
    let count =
        format!("{client}print(pq.ParquetFile(azure.open_input_file('{file}')).read().num_rows)");
    assert_eq!(sandbox.python(&count), "1000000");
}
