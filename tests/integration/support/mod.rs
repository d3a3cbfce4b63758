//! What the integration tests share: a folder to work in, the binary, and independent readers.
//!
//! ```ignore
//! let sandbox = Sandbox::new();
//! sandbox.write("in.csv", "1,a\n2,b\n");
//! let job = Job::new(
//!     plugin("txtfilereader", json!({"path": "in.csv", "column": ["*"]})),
//!     plugin("txtfilewriter", json!({"path": "out"})),
//! );
//! sandbox.run_job(&job.channels(2)).success();
//! assert_eq!(sandbox.lines("out"), ["1,a", "2,b"]);
//! assert_eq!(sandbox.report()["records"]["written"], 2);
//! ```

mod faulty_link;
mod http;
mod job;
mod mysql;
mod postgres;
mod process;
mod python;
mod sandbox;
mod store;
mod unsteady_link;

pub use faulty_link::{Fault, faulty_link};
pub use http::{HttpServer, Request, Response, request};
pub use job::{Job, merged, plugin};
pub use mysql::MySql;
pub(crate) use mysql::on_both_servers;
pub use postgres::Postgres;
pub use process::{Program, Run, Running, STATE, free_port, wait_until};
pub use python::provided;
pub use sandbox::{BINARY, REPOSITORY, Sandbox};
pub use store::Store;
pub use unsteady_link::{link_with_outage, link_with_switch, slow_link};
