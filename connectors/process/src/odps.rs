//! MaxCompute's plugins, which are Python on the maker's SDK. The binary carries their source.

use datax_arrow_engine::{Error, Registry, Role};

use crate::manifest::Manifest;

macro_rules! modules {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../odps/", $name, ".py")))),+]
    };
}

const MODULES: [(&str, &str); 11] = modules!(
    "odps_json",
    "odps_partitions",
    "odps_reader",
    "odps_sdk",
    "odps_step",
    "odps_table",
    "odps_types",
    "odps_upload",
    "odps_values",
    "odps_writer",
    "odps_zones"
);

pub(crate) fn register(registry: &mut Registry) {
    let python = std::env::var_os("DATAX_ARROW_PYTHON").unwrap_or("python3".into());
    let sources = serde_json::Value::from_iter(MODULES).to_string();
    let plugins = [
        (Role::Reader, include_str!("../odps/reader.json")),
        (Role::Writer, include_str!("../odps/writer.json")),
    ];
    for (role, json) in plugins {
        let (name, module) = (format!("odps{role}"), format!("odps_{role}"));
        let manifest = serde_json::from_str(json).map_err(Error::new).map(|manifest| Manifest {
            name: name.clone(),
            command: vec![
                python.clone().into(),
                "-c".into(),
                include_str!("../odps/bootstrap.py").into(),
                module.into(),
            ],
            environment: vec![("DATAX_ARROW_MODULES", sources.clone())],
            ..manifest
        });
        crate::add(registry, role, &name, manifest);
    }
}
