import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Drives Kafka's Java client. Reads its options as a line of JSON and prints a JSON line for each result or error. */
public final class Client {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final BufferedReader INPUT = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
  private static JsonNode options;

  public static void main(String[] args) throws IOException {
    options = JSON.readTree(INPUT.readLine());
    try {
      switch (args[0]) {
        case "consume" -> consume(Client::printRecord);
        case "measure" -> measure();
        case "produce" -> produce();
        case "produce-lines" -> produceLines();
        default -> throw new IllegalArgumentException(args[0]);
      }
    } catch (Exception error) {
      String cause = error.getCause() == null ? "" : " caused by " + error.getCause();
      System.out.println(JSON.createObjectNode().put("error", error + cause));
    }
  }

  private static Map<String, Object> config() {
    Map<String, Object> config = new HashMap<>();
    options.get("config").properties().forEach(entry -> config.put(entry.getKey(), entry.getValue().asText()));
    return config;
  }

  private static void printRecord(ConsumerRecord<byte[], byte[]> record) {
    ObjectNode line = JSON.createObjectNode()
        .put("partition", record.partition()).put("offset", record.offset()).put("timestamp", record.timestamp())
        .put("key", record.key()).put("value", record.value());
    ArrayNode headers = line.putArray("headers");
    record.headers().forEach(header -> headers.addArray().add(header.key()).add(header.value()));
    System.out.println(line);
  }

  private static void assign(KafkaConsumer<byte[], byte[]> consumer, String topic) {
    List<TopicPartition> partitions = options.has("partition")
        ? List.of(new TopicPartition(topic, options.get("partition").asInt()))
        : consumer.partitionsFor(topic).stream().map(info -> new TopicPartition(topic, info.partition())).toList();
    consumer.assign(partitions);
    if (options.has("fromOffset")) {
      partitions.forEach(partition -> consumer.seek(partition, options.get("fromOffset").asLong()));
    } else if (options.has("fromTimestamp")) {
      Map<TopicPartition, Long> times = new HashMap<>();
      partitions.forEach(partition -> times.put(partition, options.get("fromTimestamp").asLong()));
      consumer.offsetsForTimes(times).forEach((partition, found) -> {
        if (found == null) consumer.seekToEnd(List.of(partition));
        else consumer.seek(partition, found.offset());
      });
    }
  }

  private static void consume(Consumer<ConsumerRecord<byte[], byte[]>> onRecord) {
    long deadlineNanos = System.nanoTime() + options.get("timeoutMs").asLong() * 1_000_000;
    long remaining = options.get("count").asLong();
    String topic = options.get("topic").asText();
    boolean inGroup = options.has("group");
    Map<TopicPartition, OffsetAndMetadata> consumed = new HashMap<>();
    try (var consumer = new KafkaConsumer<>(config(), new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      if (inGroup) consumer.subscribe(List.of(topic));
      else assign(consumer, topic);
      while (remaining > 0 && System.nanoTime() < deadlineNanos) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          onRecord.accept(record);
          if (inGroup) consumed.put(new TopicPartition(topic, record.partition()), new OffsetAndMetadata(record.offset() + 1));
          if (--remaining == 0) break;
        }
      }
      if (!consumed.isEmpty()) consumer.commitSync(consumed);
    }
  }

  private static final class Tally implements Consumer<ConsumerRecord<byte[], byte[]>> {
    long records, bytes, firstNanos, lastNanos;

    @Override
    public void accept(ConsumerRecord<byte[], byte[]> record) {
      lastNanos = System.nanoTime();
      if (records++ == 0) firstNanos = lastNanos;
      bytes += Math.max(0, record.serializedValueSize());
    }
  }

  private static void measure() {
    for (int pass = 0; pass < options.path("passes").asInt(1); pass++) {
      Tally tally = new Tally();
      consume(tally);
      System.out.println(JSON.createObjectNode()
          .put("records", tally.records).put("bytes", tally.bytes)
          .put("elapsedMs", (tally.lastNanos - tally.firstNanos) / 1e6));
    }
  }

  private static ProducerRecord<byte[], byte[]> toRecord(JsonNode node) throws IOException {
    var record = new ProducerRecord<>(
        options.get("topic").asText(),
        node.has("partition") ? Integer.valueOf(node.get("partition").asInt()) : null,
        node.has("timestamp") ? Long.valueOf(node.get("timestamp").asLong()) : null,
        node.get("key").binaryValue(),
        node.get("value").binaryValue());
    for (JsonNode header : node.get("headers")) record.headers().add(header.get(0).asText(), header.get(1).binaryValue());
    return record;
  }

  /** Keyed by value, so that the records spread over all partitions. */
  private static void produceLines() throws Exception {
    List<Future<RecordMetadata>> sent = new ArrayList<>();
    try (var producer = new KafkaProducer<>(config(), new ByteArraySerializer(), new ByteArraySerializer())) {
      for (String line; (line = INPUT.readLine()) != null; ) {
        byte[] value = line.getBytes(StandardCharsets.UTF_8);
        sent.add(producer.send(new ProducerRecord<>(options.get("topic").asText(), value, value)));
      }
    }
    for (var future : sent) future.get();
  }

  private static void produce() throws Exception {
    boolean transactional = config().containsKey("transactional.id");
    try (var producer = new KafkaProducer<>(config(), new ByteArraySerializer(), new ByteArraySerializer())) {
      if (transactional) producer.initTransactions();
      for (JsonNode step : options.get("steps")) {
        if (transactional) producer.beginTransaction();
        List<Future<RecordMetadata>> sent = new ArrayList<>();
        for (JsonNode node : step.get("records")) sent.add(producer.send(toRecord(node)));
        producer.flush(); // An abort would drop unsent records instead of leaving them in the log.
        for (var future : sent) {
          RecordMetadata stored = future.get();
          System.out.println(JSON.createObjectNode()
              .put("partition", stored.partition()).put("offset", stored.offset()).put("timestamp", stored.timestamp()));
        }
        switch (step.path("end").asText()) {
          case "commit" -> producer.commitTransaction();
          case "abort" -> producer.abortTransaction();
          case "leave-open" -> Runtime.getRuntime().halt(0);
          default -> {}
        }
      }
    }
  }
}
