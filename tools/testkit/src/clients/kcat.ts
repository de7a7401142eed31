import { join } from 'node:path';
import { Child, type Outcome } from '../services/child.js';
import { findOrUnpack } from '../services/debian.js';
import type { Properties } from '../services/properties.js';
import { hostEnvironment } from './host-names.js';
import {
  type Connection,
  type Consumption,
  type Position,
  type Production,
  securityProtocol,
  type Throughput,
} from './options.js';
import { GRACE_MS, onLines } from './program.js';

export const installKcat = (): Promise<string> =>
  findOrUnpack('kcat', ['kcat', 'librdkafka1', 'libyajl2', 'libsasl2-2']);

export const kcatProgram = async (): Promise<string> => join(await installKcat(), 'kcat');

/** Runs kcat to its end, whatever its exit code. */
export async function runKcat(
  args: readonly string[],
  { input, timeoutMs = 40_000 }: Readonly<{ input?: string | Uint8Array; timeoutMs?: number }> = {},
): Promise<Outcome> {
  return new Child({ program: await kcatProgram(), args, input }).wait(timeoutMs);
}

function connectionArguments(options: Connection, own: Properties = {}): string[] {
  const { bootstrap, sasl, tls } = options;
  const settings = Object.entries({
    ...own,
    'security.protocol': securityProtocol(options),
    'sasl.mechanism': sasl?.mechanism,
    ...(sasl?.mechanism === 'OAUTHBEARER'
      ? {
          'enable.sasl.oauthbearer.unsecure.jwt': true,
          'sasl.oauthbearer.config': `principal=${sasl.username}`,
        }
      : { 'sasl.username': sasl?.username, 'sasl.password': sasl?.password }),
    'ssl.ca.location': tls?.caFile,
    'ssl.certificate.location': tls?.certFile,
    'ssl.key.location': tls?.keyFile,
    ...options.config,
  }).flatMap(([key, value]) => (value === undefined ? [] : ['-X', `${key}=${value}`]));
  // -E: carry on while no broker is up, as the other clients do.
  return ['-b', bootstrap, '-E', ...settings];
}

/** kcat also reports each lost connection, which fails nothing. */
export async function produceLinesWithKcat(options: Production): Promise<string[]> {
  const { code, signal, stderr } = await new Child({
    program: await kcatProgram(),
    args: [...connectionArguments(options), '-P', '-t', options.topic],
    env: await hostEnvironment(options),
    input: options.lines,
  }).wait(options.timeoutMs);
  const failures = stderr.split('\n').filter((line) => line.includes('Delivery failed'));
  return code === 0 ? failures : [...failures, `kcat ended with ${signal ?? code}: ${stderr.slice(-2000)}`];
}

function consumerArguments(options: Consumption): string[] {
  const { topic, count, group, partition, fromOffset, fromTimestamp } = options;
  const own = { 'check.crcs': true, 'auto.offset.reset': 'earliest', 'isolation.level': options.isolation };
  const common = [...connectionArguments(options, own), '-c', String(count)];
  if (group) return [...common, '-G', group, topic];
  const start = fromTimestamp === undefined ? String(fromOffset ?? 'beginning') : `s@${fromTimestamp}`;
  return [
    ...common,
    '-C',
    '-t',
    topic,
    '-o',
    start,
    ...(partition === undefined ? [] : ['-p', String(partition)]),
  ];
}

async function runConsumer(
  options: Consumption,
  format: string[],
  watch: (child: Child) => void,
): Promise<string[]> {
  const child = new Child({
    program: await kcatProgram(),
    args: [...format, ...consumerArguments(options)],
    env: await hostEnvironment(options),
    stdoutEncoding: 'latin1',
  });
  watch(child);
  const timer = setTimeout(() => child.signal('SIGTERM'), options.timeoutMs);
  const { code, signal, stderr } = await child.wait(options.timeoutMs + GRACE_MS);
  clearTimeout(timer);
  const errors = stderr.split('\n').filter((line) => /^%( ERROR|[0-3]\|)/.test(line));
  return code === 0 ? errors : [...errors, `kcat ended with ${signal ?? code}`];
}

type Text = string | null;
type JsonRecord = Omit<Position, 'timestamp'> & { ts: number; key: Text; payload: Text; headers?: Text[] };

export function consumeWithKcat(options: Consumption): Promise<string[]> {
  // kcat's JSON strings hold raw bytes, which Latin-1 maps to characters one for one.
  const decode = (text: Text = null): Buffer | null => (text === null ? null : Buffer.from(text, 'latin1'));
  const onLine = (line: string): void => {
    const { partition, offset, ts, key, payload, headers = [] }: JsonRecord = JSON.parse(line);
    options.onRecord({
      partition,
      offset,
      timestamp: ts,
      key: decode(key),
      value: decode(payload),
      headers: Array.from({ length: headers.length / 2 }, (_, pair) => [
        String(decode(headers[2 * pair])),
        decode(headers[2 * pair + 1]),
      ]),
    });
  };
  return runConsumer(options, ['-J', '-u'], (child) => onLines(child, onLine));
}

/** Above this, a write for each record would slow kcat down more than its 4 KiB buffer blurs the times. */
const MAX_UNBUFFERED_RECORDS = 50_000;

/** kcat prints each value's size, and the times are those at which its output arrives here. */
export async function measureWithKcat(options: Consumption): Promise<Throughput> {
  let firstMs: number | undefined;
  let lastMs = 0;
  let sizes = '';
  const buffering = options.count > MAX_UNBUFFERED_RECORDS ? [] : ['-u'];
  const errors = await runConsumer(options, ['-f', '%S\\n', ...buffering], (child) =>
    child.process.stdout?.on('data', (text: string) => {
      lastMs = performance.now();
      firstMs ??= lastMs;
      sizes += text;
    }),
  );
  if (errors.length > 0) throw new Error(errors.join('\n'));
  const lines = sizes.split('\n').slice(0, -1);
  const bytes = lines.reduce((total, size) => total + Math.max(0, Number(size)), 0);
  return { records: lines.length, bytes, elapsedMs: lastMs - (firstMs ?? 0) };
}
