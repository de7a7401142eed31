import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { encodeBatch } from '@hedgerow/protocol';
import {
  type Database,
  eventually,
  type Hedgerow,
  type HedgerowOptions,
  type KafkaCluster,
  type Properties,
  runHedgerow,
  startHedgerow,
  tempDir,
  writeProperties,
} from '@hedgerow/testkit/services';
import { FIRST_TIME_MS, labels } from './records.js';
import { deleteRecordsAt, withWireClient } from './wire-client.js';

export const BATCH = 10;

export const inDatabase = ({ jdbcUrl, connection }: Database): Properties => ({
  'reader.index.connection.string': jdbcUrl,
  'reader.index.username': connection.user,
  'reader.index.password': connection.password,
});

/** One archive of one topic, as an operator has it: a file, the processes started from it, and the commands. */
export class ArchiveSite {
  properties: Properties;
  readonly #started: Hedgerow[] = [];

  constructor(
    private readonly kafka: KafkaCluster,
    readonly topic: string,
    more: Properties,
  ) {
    this.properties = {
      'reader.bootstrap.servers': kafka.bootstrap,
      'reader.data.dir': join(tempDir('site'), 'data'),
      'inkless.object.key.prefix': topic,
      'reader.archive.group.id': `archive-${topic}`,
      'reader.archive.topics': topic,
      'reader.archive.flush.ms': 20,
      'reader.archive.refresh.interval.ms': 200,
      ...more,
    };
  }

  async start(
    command: 'archive' | 'serve' | 'replay' | 'dev',
    more: Properties = {},
    options?: HedgerowOptions,
  ) {
    const process = await startHedgerow(command, { ...this.properties, ...more }, options);
    this.#started.push(process);
    return process;
  }

  run([command, ...options]: readonly string[], more: Properties = {}) {
    const file = join(tempDir('site'), `${randomUUID()}.properties`);
    writeProperties(file, { ...this.properties, ...more });
    return runHedgerow([command, file, ...options]);
  }

  /** Gives its output, and throws unless it succeeds. */
  async succeed(args: readonly string[], more?: Properties) {
    const { code, stdout, stderr } = await this.run(args, more);
    if (code !== 0) throw new Error(`hedgerow ${args.join(' ')} exited with ${code}:\n${stdout}${stderr}`);
    return stdout;
  }

  /** Does what a line of a runbook says, with this site's file. */
  type([, command, , ...options]: readonly string[], more?: Properties) {
    return options.at(-1) === '&' ? this.start(command, more) : this.succeed([command, ...options], more);
  }

  async status(more?: Properties) {
    return JSON.parse((await this.run(['status', '--json'], more)).stdout);
  }

  values(from: number, to: number, source = 'producer', partition = 0) {
    return labels(source, this.topic, from, to, partition);
  }

  /** In batches of ten. Offset N gets the time `FIRST_TIME_MS + N`. */
  produce(
    from: number,
    to: number,
    { source = 'producer', partition = 0, address = this.kafka.bootstrap } = {},
  ) {
    return withWireClient(address, async (client) => {
      for (let at = from; at < to; at += BATCH) {
        const records = this.values(at, at + BATCH, source, partition).map((value, n) => ({
          key: value,
          value,
          timestamp: BigInt(FIRST_TIME_MS + at + n),
        }));
        const batch = encodeBatch(records, { timestamp: records[0].timestamp });
        await eventually(() => client.produce(this.topic, batch, partition).then(() => true));
      }
    });
  }

  /** By the archiver's Kafka group, as an ordinary lag tool would see it. */
  untilArchived(offset: number, partition = 0) {
    const query = { groupId: String(this.properties['reader.archive.group.id']), topics: [this.topic] };
    return this.kafka.admin((admin) =>
      eventually(async () => {
        const [{ partitions }] = await admin.fetchOffsets(query);
        expect(partitions.find((each) => each.partition === partition)?.offset).toBe(`${offset}`);
      }, 60_000),
    );
  }

  expireAtBroker(offset: number) {
    return deleteRecordsAt(this.kafka.bootstrap, this.topic, offset);
  }

  read({ address }: Hedgerow, from: number, to: number, topic = this.topic) {
    return withWireClient(address, (client) => eventually(() => client.read(topic, from, to)));
  }

  fetch({ address }: Hedgerow, offset: number) {
    return withWireClient(address, (client) => client.fetch(this.topic, offset));
  }

  async close() {
    await Promise.all(this.#started.map((process) => process.kill()));
  }
}
