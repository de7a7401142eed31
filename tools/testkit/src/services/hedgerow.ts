import { join } from 'node:path';
import { Child, type Command, type Outcome } from './child.js';
import { LocalService } from './launcher.js';
import { repoRoot, tempDir } from './paths.js';
import { answersOk, freePort, freePortBlock, LOOPBACK } from './ports.js';
import { type Metrics, parseMetrics } from './prometheus-text.js';
import { type Properties, writeProperties } from './properties.js';
import { type Usage, usageOf } from './usage.js';

export type RunOptions = Readonly<{
  env?: NodeJS.ProcessEnv;
  /** The Node.js to run it on. Default: this one. */
  nodeArgs?: readonly string[];
  /** The built program to run, such as the release's. Default: this checkout's. */
  program?: string;
  /** How many files and sockets it may have open. */
  maxDescriptors?: number;
  /** Default: a new, empty directory. */
  cwd?: string;
}>;

export type HedgerowOptions = RunOptions &
  Readonly<{
    args?: readonly string[];
    /** The path that must answer 200 before a start is over. Default: `/readyz`. */
    waitFor?: '/readyz' | '/healthz';
  }>;

export type LogLine = Readonly<{ level: string | number; msg: string; [field: string]: unknown }>;

type Addresses = Readonly<{ address: string; httpAddress: string; file: string; dataDir: string }>;

function cliCommand(args: readonly string[], options: RunOptions): Command {
  const { nodeArgs = [], env, cwd = tempDir('cwd') } = options;
  const { program = join(repoRoot, 'dist/hedgerow.js'), maxDescriptors } = options;
  const nodeLine = [...nodeArgs, program, ...args];
  return {
    ...(maxDescriptors
      ? {
          program: 'sh',
          args: ['-c', `ulimit -n ${maxDescriptors} && exec "$0" "$@"`, process.execPath, ...nodeLine],
        }
      : { program: process.execPath, args: nodeLine }),
    env: {
      AWS_EC2_METADATA_DISABLED: 'true',
      METADATA_SERVER_DETECTION: 'none',
      NODE_ENV: undefined,
      ...env,
    },
    cwd,
  };
}

/** The built program, running as users run it. */
export class Hedgerow extends LocalService {
  /** The bootstrap address, as `host:port`. Empty for the archiver. */
  readonly address: string;
  readonly port: number;
  /** Where `/metrics`, `/healthz` and `/readyz` are. */
  readonly httpUrl: string;
  readonly file: string;
  readonly dataDir: string;

  constructor(command: Command, { address, httpAddress, file, dataDir }: Addresses, readyPath: string) {
    const httpUrl = `http://${httpAddress}`;
    super(command, () => answersOk(httpUrl + readyPath));
    this.address = address;
    this.port = Number(address.split(':').at(-1));
    this.httpUrl = httpUrl;
    this.file = file;
    this.dataDir = dataDir;
  }

  stdout(): string {
    return this.children.map((child) => child.stdout).join('');
  }

  stderr(): string {
    return this.children.map((child) => child.stderr).join('');
  }

  /** The JSON lines of its standard error, over all restarts. */
  logs(): LogLine[] {
    return [...this.stderr().matchAll(/^\{.*\}(?=\n)/gm)].map(([line]) => JSON.parse(line));
  }

  async metrics(): Promise<Metrics> {
    const response = await fetch(`${this.httpUrl}/metrics`, { signal: AbortSignal.timeout(20_000) });
    if (!response.ok) throw new Error(`/metrics answered ${response.status}.`);
    return parseMetrics(await response.text());
  }

  usage(): Usage {
    return usageOf(this.pid);
  }

  signal(signal: NodeJS.Signals): void {
    this.child.signal(signal);
  }
}

function loopbackAddress(listener: Properties[string]): string {
  const port = String(listener).match(/:(\d+)/)?.[1];
  return port ? `${LOOPBACK}:${port}` : '';
}

/** Starts a command on free ports and a new data directory, unless `properties` names them. */
export async function startHedgerow(
  command: 'dev' | 'serve' | 'archive' | 'replay',
  properties: Properties = {},
  options: HedgerowOptions = {},
): Promise<Hedgerow> {
  const directory = tempDir(command);
  const httpKey = command === 'archive' ? 'reader.archive.http.listener' : 'reader.http.listener';
  const needsListener = command !== 'archive' && !('reader.listeners' in properties);
  const all: Properties = {
    'reader.listeners': needsListener ? `PLAINTEXT://${LOOPBACK}:${await freePortBlock()}` : undefined,
    [httpKey]: `${LOOPBACK}:${await freePort()}`,
    'reader.data.dir': join(directory, 'data'),
    ...properties,
  };
  const file = join(directory, 'hedgerow.properties');
  writeProperties(file, all);
  const addresses = {
    address: command === 'archive' ? '' : loopbackAddress(all['reader.listeners']),
    httpAddress: loopbackAddress(all[httpKey]),
    file,
    dataDir: String(all['reader.data.dir']),
  };
  const cli = cliCommand([command, file, ...(options.args ?? [])], { cwd: directory, ...options });
  return new Hedgerow(cli, addresses, options.waitFor ?? '/readyz').start();
}

/** Runs a command that ends by itself, whatever its exit code. */
export function runHedgerow(
  args: readonly string[],
  options: RunOptions & Readonly<{ timeoutMs?: number }> = {},
): Promise<Outcome> {
  return new Child(cliCommand(args, options)).wait(options.timeoutMs ?? 50_000);
}
