import { existsSync } from 'node:fs';
import { Child, type Command, type Exit, run } from './child.js';
import { eventually } from './eventually.js';

const START_TIMEOUT_MS = 120_000;
const STOP_TIMEOUT_MS = 30_000;

export interface Service {
  readonly pid: number;
  /** What it has printed, over all restarts. */
  output(): string;
  /** Shuts it down in good order. The data stays, for `restart`. */
  stop(): Promise<void>;
  /** `kill -9`. */
  kill(): Promise<void>;
  /** Stops it if it runs, then starts it on the same ports and data and waits until it is ready. */
  restart(): Promise<void>;
  /** Its sockets stay open, and nothing answers. */
  freeze(): Promise<void>;
  thaw(): Promise<void>;
}

type Readiness = () => Promise<unknown>;

export class LocalService implements Service {
  /** One for each start, the current one last. */
  readonly children: Child[] = [];
  private frozen = false;

  constructor(
    private readonly command: Command,
    private readonly isReady: Readiness,
    private readonly stopSignal: NodeJS.Signals = 'SIGTERM',
  ) {}

  get child(): Child {
    const child = this.children.at(-1);
    if (!child) throw new Error(`${this.command.program} has not been started.`);
    return child;
  }

  get pid(): number {
    return this.child.pid;
  }

  output(): string {
    return this.children.map((child) => child.stdout + child.stderr).join('');
  }

  async start(): Promise<this> {
    const child = new Child(this.command);
    this.children.push(child);
    try {
      await eventually(() => !child.running || this.isReady(), START_TIMEOUT_MS);
      if (child.running) return this;
      throw new Error('It ended by itself.');
    } catch (cause) {
      const { code, signal, stdout, stderr } = await child.wait(0);
      const tail = (stdout + stderr).slice(-4000);
      throw new Error(`${this.command.program} did not become ready (${signal ?? code}):\n${tail}`, {
        cause,
      });
    }
  }

  /** Waits for it to end, as after a signal. */
  async exited(timeoutMs: number = STOP_TIMEOUT_MS): Promise<Exit> {
    const { code, signal } = await this.child.wait(timeoutMs);
    return { code, signal };
  }

  async stop(): Promise<void> {
    if (this.frozen) await this.thaw();
    this.child.signal(this.stopSignal);
    await this.exited();
  }

  async kill(): Promise<void> {
    this.child.signalFamily('SIGKILL');
    await this.exited();
  }

  async restart(): Promise<void> {
    await this.stop();
    await this.start();
  }

  async freeze(): Promise<void> {
    this.frozen = true;
    this.child.signalFamily('SIGSTOP');
  }

  async thaw(): Promise<void> {
    this.frozen = false;
    this.child.signalFamily('SIGCONT');
  }
}

export type LaunchOptions = Readonly<{
  /** Never use a container. `HEDGEROW_SERVICES=local` says the same for all services. */
  local?: boolean;
}>;

type ContainerSpec = Readonly<{
  image: string;
  args?: readonly string[];
  env?: Record<string, string>;
}>;

export type ServiceSpec = Readonly<{
  /** The same number inside a container and outside. */
  port: number;
  /** Left out when the test needs what only a local process gives. */
  container?: ContainerSpec | false;
  local(): Promise<Command>;
  isReady: Readiness;
  stopSignal?: NodeJS.Signals;
}>;

const docker = (...args: string[]): Promise<string> => run({ program: 'docker', args });
let engineAnswers: Promise<boolean> | undefined;

export async function usesContainers(): Promise<boolean> {
  if (process.env.HEDGEROW_SERVICES === 'local') return false;
  if (!process.env.DOCKER_HOST && !existsSync('/var/run/docker.sock')) return false;
  engineAnswers ??= docker('info').then(
    () => true,
    () => false,
  );
  return engineAnswers;
}

async function startContainer(spec: ContainerSpec, { port, isReady }: ServiceSpec): Promise<Service> {
  const { GenericContainer } = await import('testcontainers');
  const container = await new GenericContainer(spec.image)
    .withCommand([...(spec.args ?? [])])
    .withEnvironment(spec.env ?? {})
    .withExposedPorts({ container: port, host: port })
    .withStartupTimeout(START_TIMEOUT_MS)
    .start();
  const tell = async (verb: string): Promise<void> => void (await docker(verb, container.getId()));
  let pid = 0;
  const untilReady = async (): Promise<void> => {
    await eventually(isReady, START_TIMEOUT_MS);
    pid = Number(await docker('inspect', '--format={{.State.Pid}}', container.getId()));
  };
  await untilReady();
  // Testcontainers' reaper removes the container when this process ends.
  return {
    get pid() {
      return pid;
    },
    output: () => `See: docker logs ${container.getId()}`,
    stop: () => tell('stop'),
    kill: () => tell('kill'),
    restart: () => tell('restart').then(untilReady),
    freeze: () => tell('pause'),
    thaw: () => tell('unpause'),
  };
}

/** Starts a container where a Docker engine answers, and otherwise a local process. */
export async function launch(spec: ServiceSpec): Promise<Service> {
  if (spec.container && (await usesContainers())) return startContainer(spec.container, spec);
  return new LocalService(await spec.local(), spec.isReady, spec.stopSignal).start();
}
