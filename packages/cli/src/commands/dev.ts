import { type Config, formatAddress, type HostPort } from '@hedgerow/config';
import { startDevBroker } from '@hedgerow/dev-broker';
import { MemoryBudget } from '@hedgerow/runtime';
import { Bucket, Janitor, ProduceWriter, requireMarker } from '@hedgerow/writer';
import { type CommonOptions, configSource } from '../config-source.js';
import { startReadPath } from '../read-path.js';
import { fillSampleTopic, SAMPLE } from '../sample-topic.js';
import { runService } from '../service.js';
import { openWritePath } from '../write-path.js';

export function dev(
  file: string | undefined,
  options: CommonOptions & Readonly<{ sample?: boolean }>,
): Promise<void> {
  return runService({
    source: configSource('dev', file, options),
    http: ({ http }) => ['reader.http.listener', http],
    async start(service) {
      const { config, clock, logger, onStop } = service;
      const dependencies = await openWritePath(service);
      const { index } = dependencies;
      const binding = await index.archives.binding();
      if (binding.state === 'bound') await requireMarker(new Bucket(dependencies), binding.head);
      const janitor = new Janitor(config.janitor, dependencies);
      janitor.start();
      onStop(() => janitor.stop());
      const { maxRequestBytes } = config.limits;
      // Not the reader's budget, which may be full of frames that wait for this very writer.
      const writer = new ProduceWriter(config.produce, {
        ...dependencies,
        budget: new MemoryBudget(maxRequestBytes),
      });
      onStop(() => writer.close());
      if (options.sample) await fillSampleTopic(index, writer, clock);

      const broker = await startDevBroker({
        index,
        writer,
        clock,
        logger,
        settings: config.dev,
        maxRequestBytes,
      });
      onStop(() => broker.close());
      const address = await startReadPath(service, {
        index,
        broker: { bootstrapServers: [broker.address], protocol: 'PLAINTEXT', tls: null },
        archive: null,
      });
      reportToParent(address);
      return banner(config.storage, address, service.http, options.sample ?? false);
    },
  });
}

/** Under `startDev`, the parent waits for the address, and this process must not outlive it. */
function reportToParent(address: HostPort): void {
  const stop = (): unknown => process.kill(process.pid, 'SIGTERM');
  process.once('disconnect', stop);
  process.send?.(formatAddress(address), (error: Error | null) => error && stop());
}

function banner(storage: Config['storage'], listener: HostPort, http: HostPort, sample: boolean): string {
  const address = formatAddress(listener);
  const topic = sample ? SAMPLE.topic : 'my-topic';
  const records = SAMPLE.partitions * SAMPLE.recordsPerPartition;
  return `
Hedgerow is ready at ${address}, with a dev broker behind it.
  Objects  ${storage.kind === 'directory' ? storage.path : storage.kind}
  Metrics  http://${formatAddress(http)}/metrics

${sample ? `The topic "${topic}" starts with ${records} records.` : 'A topic is created when it is first used.'} Consume with kafkajs:

  import { Kafka } from 'kafkajs';
  const consumer = new Kafka({ brokers: ['${address}'] }).consumer({ groupId: 'demo' });
  await consumer.connect();
  await consumer.subscribe({ topic: '${topic}', fromBeginning: true });
  await consumer.run({ eachMessage: async ({ message }) => console.log(\`\${message.value}\`) });

or with kcat:

  kcat -b ${address} -C -t ${topic} -e

`;
}
