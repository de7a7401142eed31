// The `hedgerow/dev` entry. It is built as CommonJS, because Jest can't load ES modules without flags.
import { fork } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export type DevOptions = Readonly<{
  /** Any keys of the configuration. Unless they say otherwise, ports are free ones and the data is temporary. */
  settings?: Readonly<Record<string, string | number | boolean>>;
  /** Creates and fills a topic named `sample`. */
  sample?: boolean;
}>;

export type Dev = Readonly<{
  /** `host:port`, as a Kafka client takes it. */
  brokers: string[];
  /** Resolves once the process has ended and its temporary data is gone. It may be called again. */
  stop(): Promise<void>;
}>;

const DEFAULTS = {
  'reader.listeners': 'PLAINTEXT://127.0.0.1:0',
  'reader.http.listener': '127.0.0.1:0',
  'reader.log.level': 'warn',
  'reader.shutdown.grace.ms': 1000,
};

const KEPT_LOG_LENGTH = 16 * 1024;

/**
 * Runs `hedgerow dev` and resolves once clients can connect. It has a process of its own, which a test's fake timers
 * and mocks can't reach, and which ends when this one does.
 */
export async function startDev({ settings, sample = false }: DevOptions = {}): Promise<Dev> {
  const directory = await mkdtemp(join(tmpdir(), 'hedgerow-dev-'));
  const overrides = Object.entries({ ...DEFAULTS, 'reader.data.dir': directory, ...settings }).map(
    ([key, value]) => `--override=${key}=${value}`,
  );
  const child = fork(join(__dirname, 'hedgerow.js'), ['dev', ...(sample ? ['--sample'] : []), ...overrides], {
    // A test must not write to a real bucket because the shell happens to name one.
    env: Object.fromEntries(
      Object.entries(process.env).filter(([name]) => !/^KAFKA_(INKLESS|READER)_/.test(name)),
    ),
    execArgv: [],
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  let log = '';
  child.stderr?.setEncoding('utf8').on('data', (text: string) => {
    log = (log + text).slice(-KEPT_LOG_LENGTH);
  });
  child.on('error', (error) => {
    log += error.message;
  });
  const ended = new Promise((resolve) => child.once('close', resolve)).then(() =>
    rm(directory, { recursive: true, force: true }),
  );
  const address = await Promise.race([new Promise((resolve) => child.once('message', resolve)), ended]);
  if (typeof address !== 'string') throw new Error(`The dev broker did not start:\n${log}`);
  return {
    brokers: [address],
    stop() {
      child.kill();
      return ended;
    },
  };
}
