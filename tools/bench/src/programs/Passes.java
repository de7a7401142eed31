import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Reads a backlog again and again, checking every record's offset. Arguments: address, topic, partitions, records, seconds. */
public class Passes {
  public static void main(String[] args) {
    int partitionCount = Integer.parseInt(args[2]);
    long records = Long.parseLong(args[3]);
    double wantedSeconds = Double.parseDouble(args[4]);
    List<TopicPartition> partitions =
        IntStream.range(0, partitionCount).mapToObj(index -> new TopicPartition(args[1], index)).toList();
    Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "enable.metrics.push", false);

    int passes = -1;
    long startedAt = 0;
    double seconds = 0;
    while (seconds < wantedSeconds) {
      // A new consumer for each pass: after a seek, the old one would first sit out its long poll at the end.
      var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
      consumer.assign(partitions);
      for (var partition : partitions) consumer.seek(partition, 0);
      long[] positions = new long[partitionCount];
      for (long left = records; left > 0; ) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          if (record.offset() != positions[record.partition()]++) {
            throw new IllegalStateException("Partition " + record.partition() + " gave offset " + record.offset());
          }
          left--;
        }
      }
      new Thread(consumer::close).start();
      if (++passes == 0) startedAt = System.nanoTime();
      else seconds = (System.nanoTime() - startedAt) / 1e9;
    }
    System.out.println("{\"passes\":" + passes + ",\"seconds\":" + seconds + "}");
    System.exit(0);
  }
}
