//! What the errors of HDFS mean for the job.

use datax_arrow_engine::Error;
use hdfs_native::HdfsError;

pub(super) fn existing<T>(result: Result<T, HdfsError>) -> Result<Option<T>, HdfsError> {
    match result {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}

pub(super) fn explain(error: HdfsError) -> Error {
    match &error {
        HdfsError::IOError(cause) => Error::transient(cause).help(
            "check the NameNode's address and RPC port, or the name service in `hadoopConfig`, \
             and that this machine reaches the DataNodes",
        ),
        HdfsError::DataTransferError(cause) => {
            // The rest is a dump of the block's locations.
            Error::transient(cause.split(": [").next().unwrap_or(cause))
                .help("check that this machine reaches the DataNodes")
        }
        HdfsError::BlocksNotFound(_) => Error::transient(error),
        HdfsError::OperationFailed(cause) if cause.contains("in time") => Error::transient(error),
        HdfsError::RPCError(class, trace) | HdfsError::FatalRPCError(class, trace) => {
            let class = class.rsplit('.').next().unwrap_or_default();
            let cause = format!("{class}: {}", trace.lines().next().unwrap_or_default());
            match class {
                "RetriableException" | "SafeModeException" | "NotReplicatedYetException" => {
                    Error::busy(cause)
                }
                "StandbyException" => {
                    Error::transient(cause).help("wait for the NameNode, or name the active one")
                }
                "AccessControlException" => Error::new(cause)
                    .help("set HADOOP_USER_NAME to a user who may, or log in with Kerberos"),
                _ if class.ends_with("QuotaExceededException") => {
                    Error::new(cause).help("make room; the old files are untouched")
                }
                _ => Error::new(cause),
            }
        }
        HdfsError::SASLError(_) | HdfsError::GSSAPIError(..) | HdfsError::NoSASLMechanism => {
            Error::new(error).help("run `kinit`, or check the principal and the keytab")
        }
        _ => Error::new(error),
    }
}
