//! A fresh folder on one of the stores that `tests/run` starts.

use serde_json::{Value, json};

use super::{Program, Sandbox, merged, plugin, provided};

#[derive(Clone)]
pub struct Store {
    /// Of the folder, which does not exist yet.
    pub url: String,
    pub storage: Value,
}

impl Store {
    /// `name` is that of the fixture, such as `sshd`.
    #[track_caller]
    pub fn on(name: &str) -> Self {
        let provided = |what| provided(&format!("TEST_{}_{what}", name.to_uppercase()));
        let url = format!("{}/t{:x}", provided("URL"), fastrand::u64(..));
        Self { url, storage: serde_json::from_str(&provided("STORAGE")).unwrap() }
    }

    pub fn minio() -> Self {
        Self::on("minio")
    }

    pub fn hdfs() -> Self {
        Self::on("hdfs")
    }

    /// The same folder, with `more` in `storage`.
    pub fn with(&self, more: Value) -> Self {
        Self { url: self.url.clone(), storage: merged(self.storage.clone(), more) }
    }

    pub fn setting(&self, key: &str) -> &str {
        self.storage[key].as_str().unwrap()
    }

    /// Such as `s3://lake` and `/t1f`.
    pub fn server_and_path(&self) -> (&str, &str) {
        self.url.split_at(self.url.match_indices('/').nth(2).unwrap().0)
    }

    /// A reader or a writer of the folder, with `more` parameters.
    pub fn plugin(&self, name: &str, more: Value) -> Value {
        plugin(name, merged(json!({"path": self.url, "storage": self.storage}), more))
    }

    /// Gives a program MinIO's keys.
    pub fn with_keys(&self, program: Program) -> Program {
        program
            .env("AWS_ACCESS_KEY_ID", self.setting("accessId"))
            .env("AWS_SECRET_ACCESS_KEY", self.setting("accessKey"))
    }

    /// Runs a script in which `s3` is pyarrow's client of MinIO, and `folder` is this one.
    #[track_caller]
    pub fn python(&self, sandbox: &Sandbox, script: &str) -> String {
        let [id, key, endpoint] =
            ["accessId", "accessKey", "endpoint"].map(|key| self.setting(key));
        sandbox.python(&format!(
            "import pyarrow.fs as fs\nfolder = '{}'\ns3 = fs.S3FileSystem(access_key='{id}', \
             secret_key='{key}', endpoint_override='{endpoint}', region='us-east-1')\n{script}",
            self.url.trim_start_matches("s3://")
        ))
    }

    /// Copies all that is in the folder on MinIO to a local one.
    #[track_caller]
    pub fn download(&self, sandbox: &Sandbox, to: &str) {
        let copy = format!(
            "import pathlib
for found in s3.get_file_info(fs.FileSelector(folder, recursive=True, allow_not_found=True)):
    if found.is_file:
        copy = pathlib.Path('{to}' + found.path[len(folder):])
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(s3.open_input_file(found.path).read())"
        );
        self.python(sandbox, &copy);
    }

    /// The other way, with an empty object for each folder, as many tools leave.
    #[track_caller]
    pub fn upload(&self, sandbox: &Sandbox, from: &str) {
        let root = sandbox.path(from).display().to_string();
        self.python(
            sandbox,
            &format!(
                "s3.create_dir(folder)\nfs.copy_files('{root}', folder, destination_filesystem=s3)"
            ),
        );
    }
}
