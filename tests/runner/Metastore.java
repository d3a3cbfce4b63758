import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TSaslServerTransport;
import org.apache.thrift.transport.TServerSocket;

/**
 * Hive's metastore on loopback, which its own main class cannot be held to.
 *
 * <p>The arguments are the warehouse, the port, and for Kerberos the protection that it demands.
 */
public class Metastore {
  public static void main(String[] arguments) throws Exception {
    var settings = new HiveConf();
    java.util.Map.of(
            "hive.metastore.warehouse.dir", "file://" + arguments[0],
            "hive.metastore.schema.verification", "false",
            "javax.jdo.option.ConnectionURL", "jdbc:derby:memory:metastore;create=true",
            "datanucleus.connectionPoolingType", "HikariCP",
            "datanucleus.schema.autoCreateAll", "true")
        .forEach(settings::set);
    TxnDbUtil.prepDb(settings);
    IHMSHandler handler =
        RetryingHMSHandler.getProxy(settings, new HiveMetaStore.HMSHandler("tests", settings, false), false);

    var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[1]));
    var server = new TThreadPoolServer.Args(new TServerSocket(address));
    server.processor(new ThriftHiveMetastore.Processor<>(handler));
    if (arguments.length > 2) {
      var login = new TSaslServerTransport.Factory();
      var protection = java.util.Map.of("javax.security.sasl.qop", arguments[2]);
      login.addServerDefinition("GSSAPI", "hdfs", "localhost", protection, callbacks -> {
        for (var callback : callbacks) {
          ((javax.security.sasl.AuthorizeCallback) callback).setAuthorized(true);
        }
      });
      server.transportFactory(login);
    }
    new TThreadPoolServer(server).serve();
  }
}
