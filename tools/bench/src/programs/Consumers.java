import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.PrintStream;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import java.util.stream.IntStream;
import javax.management.ObjectName;
import javax.management.remote.JMXConnectorFactory;
import javax.management.remote.JMXServiceURL;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Runs the jobs of client/java.ts. Each is posted as a properties file, and answered in lines of text. */
public class Consumers {
  static final ExecutorService THREADS = Executors.newCachedThreadPool();
  static final Set<Reading> RUNNING = ConcurrentHashMap.newKeySet();

  public static void main(String[] args) throws IOException {
    var server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 64);
    server.createContext("/", Consumers::answer);
    server.setExecutor(THREADS);
    server.start();
    System.out.println("ready");
  }

  static void answer(HttpExchange exchange) throws IOException {
    var job = new Properties();
    job.load(exchange.getRequestBody());
    exchange.sendResponseHeaders(200, 0);
    try (var out = new PrintStream(exchange.getResponseBody(), true)) {
      try {
        out.println(
            switch (exchange.getRequestURI().getPath()) {
              case "/read" -> new Reading(job, out).run();
              case "/requests" -> brokerRequests(job.getProperty("jmxPort"));
              default -> cancel();
            });
      } catch (Exception error) {
        out.println("failed: " + error);
      }
    }
  }

  static String cancel() {
    for (var reading : RUNNING) reading.done.completeExceptionally(new IllegalStateException("Cancelled"));
    return "null";
  }

  static long brokerRequests(String port) throws Exception {
    var url = new JMXServiceURL("service:jmx:rmi:///jndi/rmi://127.0.0.1:" + port + "/jmxrmi");
    try (var connector = JMXConnectorFactory.connect(url)) {
      var beans = connector.getMBeanServerConnection();
      long count = 0;
      for (var name : beans.queryNames(new ObjectName("kafka.network:name=RequestsPerSec,*"), null)) {
        // FetchConsumer counts Fetch again, and heartbeats are the broker's own, to its controller.
        if (Set.of("FetchConsumer", "BrokerHeartbeat").contains(name.getKeyProperty("request"))) continue;
        count += (Long) beans.getAttribute(name, "Count");
      }
      return count;
    }
  }

  /** New consumers that read one topic and check every record's offset. */
  static class Reading {
    final CompletableFuture<Void> done = new CompletableFuture<>();
    final Properties settings = new Properties();
    final StringJoiner arrivals = new StringJoiner(",", "[", "]");
    final PrintStream out;
    final String topic;
    final String from;
    final int members;
    final long wantedRecords;
    final double wantedSeconds;
    final long[] positions;
    long startedAt;
    long lastArrivalAt;
    long records;
    double laterBytes;

    Reading(Properties job, PrintStream out) {
      this.out = out;
      topic = job.getProperty("topic");
      from = job.getProperty("from", "0");
      members = Integer.parseInt(job.getProperty("members", "0"));
      wantedRecords = Long.parseLong(job.getProperty("records", String.valueOf(Long.MAX_VALUE)));
      wantedSeconds = Double.parseDouble(job.getProperty("seconds", "Infinity"));
      positions = new long[Integer.parseInt(job.getProperty("partitions"))];
      settings.put("enable.metrics.push", "false");
      settings.put("auto.offset.reset", "earliest");
      if (members > 0) settings.put("group.id", UUID.randomUUID().toString());
      for (var key : job.stringPropertyNames()) if (key.contains(".")) settings.put(key, job.get(key));
    }

    String run() throws Exception {
      RUNNING.add(this);
      try {
        Callable<Object> consume = Executors.callable(this::consume);
        THREADS.invokeAll(Collections.nCopies(Math.max(1, members), consume));
        done.get();
      } finally {
        RUNNING.remove(this);
      }
      return "{\"seconds\":%s,\"records\":%s,\"laterBytes\":%s,\"arrivals\":%s}"
          .formatted((lastArrivalAt - startedAt) / 1e9, records, laterBytes, arrivals);
    }

    void consume() {
      KafkaConsumer<byte[], byte[]> consumer = null;
      try {
        consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        if (members > 0) subscribe(consumer);
        else assign(consumer);
        double earlierBytes = -1;
        while (!done.isDone()) {
          var polled = consumer.poll(Duration.ofMillis(200));
          if (polled.isEmpty()) continue;
          for (var record : polled) {
            if (record.offset() == positions[record.partition()]++) continue;
            throw new IllegalStateException("Partition " + record.partition() + " gave offset " + record.offset());
          }
          count(polled.count());
          if (earlierBytes < 0) earlierBytes = incomingBytes(consumer);
        }
        synchronized (this) {
          laterBytes += incomingBytes(consumer) - earlierBytes;
        }
      } catch (RuntimeException error) {
        done.completeExceptionally(error);
      } finally {
        if (consumer != null) consumer.close(CloseOptions.timeout(Duration.ZERO));
      }
    }

    void subscribe(KafkaConsumer<byte[], byte[]> consumer) {
      consumer.subscribe(
          List.of(topic),
          new ConsumerRebalanceListener() {
            public void onPartitionsRevoked(Collection<TopicPartition> partitions) {}

            public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
              if (partitions.size() * members == positions.length) startClock();
              else done.completeExceptionally(new IllegalStateException("A member joined its group late"));
            }
          });
    }

    void assign(KafkaConsumer<byte[], byte[]> consumer) {
      var partitions = IntStream.range(0, positions.length).mapToObj(index -> new TopicPartition(topic, index)).toList();
      startClock();
      consumer.assign(partitions);
      if (from.equals("end")) consumer.seekToEnd(partitions);
      else for (var partition : partitions) consumer.seek(partition, Long.parseLong(from));
      for (var partition : partitions) positions[partition.partition()] = consumer.position(partition);
      out.println("positioned");
    }

    synchronized void startClock() {
      if (startedAt == 0) startedAt = System.nanoTime();
    }

    synchronized void count(int polled) {
      records += polled;
      lastArrivalAt = System.nanoTime();
      arrivals.add("[" + lastArrivalAt / 1e6 + "," + records + "]");
      if (records >= wantedRecords || (lastArrivalAt - startedAt) / 1e9 >= wantedSeconds) done.complete(null);
    }

    static double incomingBytes(KafkaConsumer<?, ?> consumer) {
      for (var metric : consumer.metrics().values()) {
        var name = metric.metricName();
        if (name.name().equals("incoming-byte-total") && name.group().equals("consumer-metrics")) {
          return (Double) metric.metricValue();
        }
      }
      throw new IllegalStateException("The consumer does not count its bytes");
    }
  }
}
