//! An HDFS cluster of a test's own, whose nodes it may stop.

use std::collections::BTreeMap;
use std::net::TcpStream;

use serde_json::json;

use crate::support::{Program, Run, Running, Sandbox, Store, free_port, provided};

const SERVER: &str = "org.apache.hadoop.hdfs.server";
const HOST: &str = "localhost";

pub struct Cluster {
    pub name_nodes: Vec<Running>,
    pub data_nodes: Vec<Running>,
    properties: BTreeMap<String, String>,
    java_options: Vec<String>,
    folder: Sandbox,
}

impl Cluster {
    /// Of several NameNodes, the first is active. The files have blocks of 1 MiB.
    pub fn start(
        name_nodes: usize,
        data_nodes: usize,
        more: &[(String, String)],
        java_options: &[String],
    ) -> Self {
        let folder = Sandbox::new();
        let ports: Vec<u16> = (0..name_nodes).map(|_| free_port()).collect();
        let any_port = format!("{HOST}:0");
        let mut properties: BTreeMap<String, String> = [
            ("dfs.replication", data_nodes.min(3).to_string()),
            ("dfs.blocksize", "1048576".to_owned()),
            ("dfs.permissions.enabled", "false".to_owned()),
            ("dfs.webhdfs.enabled", "false".to_owned()),
            ("ipc.client.connect.max.retries", "0".to_owned()),
            ("dfs.heartbeat.interval", "1".to_owned()),
            ("dfs.namenode.safemode.extension", "0".to_owned()),
            ("dfs.datanode.hostname", HOST.to_owned()),
            ("dfs.datanode.address", any_port.clone()),
            ("dfs.datanode.ipc.address", any_port.clone()),
            ("dfs.datanode.http.address", any_port.clone()),
            ("dfs.namenode.http-address", any_port),
            ("fs.defaultFS", format!("hdfs://{HOST}:{}", ports[0])),
        ]
        .map(|(key, value)| (key.to_owned(), value))
        .into();
        if name_nodes > 1 {
            let ids: Vec<String> = (0..name_nodes).map(|index| format!("nn{index}")).collect();
            for (id, port) in ids.iter().zip(&ports) {
                properties.insert(
                    format!("dfs.namenode.rpc-address.lake.{id}"),
                    format!("{HOST}:{port}"),
                );
                properties.insert(
                    format!("dfs.namenode.http-address.lake.{id}"),
                    format!("{HOST}:{}", free_port()),
                );
            }
            let provider = format!("{SERVER}.namenode.ha.ConfiguredFailoverProxyProvider");
            properties.extend(
                [
                    ("fs.defaultFS", "hdfs://lake".to_owned()),
                    ("dfs.nameservices", "lake".to_owned()),
                    ("dfs.ha.namenodes.lake", ids.join(", ")),
                    ("dfs.client.failover.proxy.provider.lake", provider),
                    (
                        "dfs.namenode.shared.edits.dir",
                        format!("file://{}", folder.path("edits").display()),
                    ),
                ]
                .map(|(key, value)| (key.to_owned(), value)),
            );
        }
        properties.extend(more.iter().cloned());
        let java_options = java_options.to_vec();
        let mut cluster = Self {
            name_nodes: Vec::new(),
            data_nodes: Vec::new(),
            properties,
            java_options,
            folder,
        };
        let (name_node, data_node) =
            (format!("{SERVER}.namenode.NameNode"), format!("{SERVER}.datanode.DataNode"));
        cluster.java("nn0", &[&name_node, "-format", "-force"]).run().success();
        for index in 1..name_nodes {
            Program::new("cp", cluster.folder.root())
                .args(["-r", "nn0", &format!("nn{index}")])
                .run()
                .success();
        }
        for (index, port) in ports.iter().enumerate() {
            let mut node = cluster.java(&format!("nn{index}"), &[&name_node]).spawn();
            node.wait_until("it listens", |_| TcpStream::connect((HOST, *port)).is_ok());
            cluster.name_nodes.push(node);
        }
        if name_nodes > 1 {
            cluster.make("Active", 0);
        }
        for index in 0..data_nodes {
            cluster.data_nodes.push(cluster.java(&format!("dn{index}"), &[&data_node]).spawn());
        }
        for node in &mut cluster.data_nodes {
            let reports =
                |node: &Running| node.stderr().matches("Successfully sent block report").count();
            node.wait_until("it has reported", |node| reports(node) >= name_nodes);
        }
        cluster
    }

    /// Makes a NameNode `Active` or `Standby`.
    pub fn make(&self, state: &str, index: usize) {
        let (flag, id) = (format!("-transitionTo{state}"), format!("nn{index}"));
        self.java("nn0", &["org.apache.hadoop.hdfs.tools.DFSHAAdmin", &flag, &id]).run().success();
    }

    /// Runs a command of Hadoop's own client.
    pub fn shell(&self, arguments: &[&str]) -> Run {
        self.java("client", &["org.apache.hadoop.fs.FsShell"]).args(arguments).run().success()
    }

    /// A folder on it, with the cluster's properties and `more`.
    pub fn store(&self, folder: &str, more: serde_json::Value) -> Store {
        let url = format!("{}/{folder}", self.properties["fs.defaultFS"]);
        Store { url, storage: json!({"hadoopConfig": self.properties}) }.with(more)
    }

    fn java(&self, node: &str, arguments: &[&str]) -> Program {
        let home = self.folder.path(node).display().to_string();
        let own = [("hadoop.tmp.dir", home.as_str()), ("dfs.ha.namenode.id", node)];
        let own =
            own.into_iter().filter(|(key, _)| node.starts_with("nn") || *key == "hadoop.tmp.dir");
        let all =
            self.properties.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain(own);
        let xml: String = all
            .map(|(key, value)| {
                format!("<property><name>{key}</name><value>{value}</value></property>")
            })
            .collect();
        for site in ["core", "hdfs"] {
            self.folder.write(
                format!("{node}/conf/{site}-site.xml"),
                format!("<configuration>{xml}</configuration>"),
            );
        }
        for application in ["hdfs", "datanode", "static"] {
            self.folder.write(format!("{node}/conf/webapps/{application}/empty"), "");
        }
        self.folder.write(
            format!("{node}/conf/log4j.properties"),
            "log4j.rootLogger=INFO,all\nlog4j.appender.all=org.apache.log4j.ConsoleAppender\n\
             log4j.appender.all.target=System.err\nlog4j.appender.all.layout=org.apache.log4j.SimpleLayout",
        );
        let class_path = format!("{home}/conf:{}", provided("TEST_HADOOP_JARS"));
        Program::new(provided("TEST_HADOOP_JAVA"), self.folder.root())
            .args(["-Xmx300m", "-XX:TieredStopAtLevel=1", "-cp", &class_path])
            .args(&self.java_options)
            .args(arguments)
    }
}
