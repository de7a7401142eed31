import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { PassThrough } from 'node:stream';
import { Child, type Command, type Outcome } from '../services/child.js';
import { installOnce, runTool } from '../services/install.js';
import { javaCommand, kafkaJars, QUICK_JVM } from '../services/java.js';
import { programsDir, sourcesIn, tempDir } from '../services/paths.js';
import { type Properties, writeProperties } from '../services/properties.js';
import { jvmHostFlags } from './host-names.js';
import {
  type Connection,
  type Consumption,
  DEFAULT_TIMEOUT_MS,
  type Position,
  type Production,
  securityProtocol,
  type Throughput,
} from './options.js';
import { consumeWithProgram, runProgram } from './program.js';

type Bytes = string | Uint8Array | null;

export type OutgoingRecord = Readonly<{
  key?: Bytes;
  value: Bytes;
  headers?: readonly (readonly [name: string, value: Bytes])[];
  partition?: number;
  timestamp?: number;
}>;

/** `leave-open` ends the producer at once, so it can only come last. */
export type Transaction = Readonly<{
  records: readonly OutgoingRecord[];
  end: 'commit' | 'abort' | 'leave-open';
}>;

export type ProduceOptions = Connection &
  Readonly<{ topic: string; codec?: 'none' | 'gzip' | 'snappy' | 'lz4' | 'zstd'; timeoutMs?: number }> &
  Readonly<
    | { records: readonly OutgoingRecord[] }
    | { transactions: readonly Transaction[]; transactionalId?: string }
  >;

export async function installJavaClient(): Promise<string> {
  const sources = join(programsDir, 'java');
  const classPath = (await kafkaJars()).join(delimiter);
  return installOnce('java-client', sourcesIn(sources), (directory) =>
    runTool('javac', ['-proc:none', '-cp', classPath, '-d', directory, join(sources, 'Client.java')]),
  );
}

async function clientCommand(
  mode: string,
  connection: Connection,
  jvmFlags: readonly string[] = QUICK_JVM,
): Promise<Command> {
  return javaCommand(
    'Client',
    [mode],
    [...jvmFlags, ...jvmHostFlags(connection)],
    [await installJavaClient()],
  );
}

function loginModule({ mechanism, username, password }: NonNullable<Connection['sasl']>): string {
  const login = `required username="${username}" password="${password}"`;
  if (mechanism === 'PLAIN') return `plain.PlainLoginModule ${login}`;
  if (mechanism !== 'OAUTHBEARER') return `scram.ScramLoginModule ${login}`;
  return `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="${username}"`;
}

function clientConfig(connection: Connection, own: Properties): Properties {
  const { bootstrap, sasl, tls } = connection;
  return {
    'bootstrap.servers': bootstrap,
    'security.protocol': securityProtocol(connection),
    'sasl.mechanism': sasl?.mechanism,
    'sasl.jaas.config': sasl && `org.apache.kafka.common.security.${loginModule(sasl)};`,
    ...(tls && { 'ssl.truststore.type': 'PEM', 'ssl.truststore.location': tls.caFile }),
    ...(tls?.certFile &&
      tls.keyFile && {
        'ssl.keystore.type': 'PEM',
        'ssl.keystore.certificate.chain': readFileSync(tls.certFile, 'utf8'),
        'ssl.keystore.key': readFileSync(tls.keyFile, 'utf8'),
      }),
    ...own,
    ...connection.config,
  };
}

function withConsumerConfig(options: Consumption): Consumption {
  const config = clientConfig(options, {
    'group.id': options.group,
    'group.protocol': options.groupProtocol,
    'isolation.level': options.isolation,
    'auto.offset.reset': 'earliest',
    'enable.auto.commit': false,
    'allow.auto.create.topics': false,
    'default.api.timeout.ms': options.timeoutMs,
  });
  return { ...options, config };
}

export async function consumeWithJava(options: Consumption): Promise<string[]> {
  return consumeWithProgram(await clientCommand('consume', options), withConsumerConfig(options));
}

async function collect<Line>(command: Command, input: object, timeoutMs: number): Promise<Line[]> {
  const lines: Line[] = [];
  const errors = await runProgram<Line>({ ...command, input: JSON.stringify(input) }, timeoutMs, (line) =>
    lines.push(line),
  );
  if (errors.length > 0) throw new Error(errors.join('\n'));
  return lines;
}

/** On the JVM's default compilers and collector, with a new consumer for each pass. */
export async function measureWithJava(options: Consumption, passes: number): Promise<Throughput[]> {
  const command = await clientCommand('measure', options, ['-Xms1g', '-Xmx1g']);
  return collect(command, { ...withConsumerConfig(options), passes }, options.timeoutMs * passes);
}

/** Produces with the Java client's defaults, idempotence included, and gives each record's place in order. */
export async function produceWithJava(options: ProduceOptions): Promise<Position[]> {
  const { topic, codec, timeoutMs = DEFAULT_TIMEOUT_MS } = options;
  const encode = (bytes: Bytes = null): string | null =>
    bytes === null ? null : Buffer.from(bytes).toString('base64');
  const steps = ('records' in options ? [{ records: options.records }] : options.transactions).map(
    (step) => ({
      ...step,
      records: step.records.map(({ key, value, headers = [], ...place }) => ({
        ...place,
        key: encode(key),
        value: encode(value),
        headers: headers.map(([name, bytes]) => [name, encode(bytes)]),
      })),
    }),
  );
  const config = clientConfig(options, {
    'compression.type': codec,
    'transactional.id': 'records' in options ? undefined : (options.transactionalId ?? randomUUID()),
    'max.block.ms': timeoutMs,
  });
  return collect(await clientCommand('produce', options), { topic, steps, config }, timeoutMs);
}

export async function produceLinesWithJava(options: Production): Promise<string[]> {
  const input = new PassThrough();
  input.write(`${JSON.stringify({ topic: options.topic, config: clientConfig(options, {}) })}\n`);
  options.lines.pipe(input);
  return runProgram(
    { ...(await clientCommand('produce-lines', options)), input },
    options.timeoutMs,
    () => {},
  );
}

/** Kafka's own console consumer for share groups (KIP-932). It prints a value a line, and ends after `count`. */
export async function consumeInShareGroup(
  options: Connection & Readonly<{ topic: string; group: string; count: number; timeoutMs: number }>,
): Promise<Outcome> {
  const { bootstrap, topic, group, count, timeoutMs } = options;
  const file = join(tempDir('share-consumer'), 'client.properties');
  writeProperties(file, clientConfig(options, {}));
  const settings = {
    'bootstrap-server': bootstrap,
    'consumer-config': file,
    'max-messages': count,
    topic,
    group,
  };
  const args = Object.entries(settings).map(([name, value]) => `--${name}=${value}`);
  const flags = [...QUICK_JVM, ...jvmHostFlags(options)];
  const command = await javaCommand('org.apache.kafka.tools.consumer.ConsoleShareConsumer', args, flags);
  return new Child(command).wait(timeoutMs);
}
