import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import type { Socket } from 'node:net';
import { Readable } from 'node:stream';

export type Command = Readonly<{
  program: string;
  args?: readonly string[];
  /** Added to this process's environment; `undefined` removes a variable. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  user?: Readonly<{ uid: number; gid: number }>;
  input?: string | Uint8Array | Readable;
  /** `latin1` keeps bytes that are not text. */
  stdoutEncoding?: 'utf8' | 'latin1';
}>;

export type Exit = Readonly<{ code: number | null; signal: NodeJS.Signals | null }>;
export type Outcome = Exit & Readonly<{ stdout: string; stderr: string }>;

// Descriptor 3 closes when we end, even by SIGKILL; the watchdog then ends the child's whole group.
// PostgreSQL's children leave the group, but end themselves with their parent unless they are frozen.
const WATCHDOG =
  '(read _ <&3; kill -CONT $(pgrep -P $$); kill -KILL -$$) >/dev/null 2>&1 & exec "$0" "$@" 3<&-';

/** A child process that cannot outlive this one, and keeps it alive only while it is waited for. */
export class Child {
  readonly pid: number;
  readonly process: ChildProcess;
  stdout = '';
  stderr = '';
  exit: Exit | undefined;
  private readonly closed: Promise<Exit>;

  constructor({ program, args = [], env, cwd, user, input, stdoutEncoding = 'utf8' }: Command) {
    const child = spawn('sh', ['-c', WATCHDOG, program, ...args], {
      env: { ...process.env, ...env },
      cwd,
      ...user,
      detached: true,
      stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
    });
    this.closed = new Promise((resolve) => {
      child.once('error', (error) => {
        this.stderr += error.message;
      });
      child.once('close', (code, signal) => {
        this.exit = { code, signal };
        resolve(this.exit);
      });
    });
    if (child.pid === undefined) throw new Error(`Could not start ${program}.`);
    this.pid = child.pid;
    this.process = child;
    child.once('exit', () => child.stdio[3]?.destroy());
    child.stdin.on('error', () => {});
    if (input instanceof Readable) input.pipe(child.stdin);
    else child.stdin.end(input);
    child.stdout.setEncoding(stdoutEncoding).on('data', (text: string) => {
      this.stdout += text;
    });
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      this.stderr += text;
    });
    this.hold('unref');
  }

  get running(): boolean {
    return this.process.exitCode === null && this.process.signalCode === null;
  }

  signal(signal: NodeJS.Signals): void {
    this.process.kill(signal);
  }

  /** Signals the process and its children: a PostgreSQL server is one process per connection. */
  signalFamily(signal: NodeJS.Signals): void {
    if (!this.running) return;
    this.signal('SIGSTOP'); // So that it neither forks nor reaps meanwhile.
    const table = spawnSync('ps', ['-A', '-o', 'pid=,ppid=,pgid='], { encoding: 'utf8' }).stdout ?? '';
    for (const [, pid, parent, group] of table.matchAll(/(\d+) +(\d+) +(\d+)/g)) {
      // The watchdog shares our child's group and must keep running.
      if (Number(parent) === this.pid && Number(group) !== this.pid) process.kill(Number(pid), signal);
    }
    this.signal(signal);
  }

  /** Waits for the end, and brings it about with SIGKILL after `timeoutMs`. */
  async wait(timeoutMs: number): Promise<Outcome> {
    this.hold('ref');
    const timer = setTimeout(() => this.signalFamily('SIGKILL'), timeoutMs);
    const exit = await this.closed;
    clearTimeout(timer);
    return { ...exit, stdout: this.stdout, stderr: this.stderr };
  }

  private hold(how: 'ref' | 'unref'): void {
    this.process[how]();
    for (const pipe of this.process.stdio) if (pipe && !pipe.destroyed) (pipe as Socket)[how]();
  }
}

/** Runs a command that must succeed, and gives its standard output. */
export async function run(command: Command, timeoutMs = 120_000): Promise<string> {
  const { code, signal, stdout, stderr } = await new Child(command).wait(timeoutMs);
  if (code === 0) return stdout;
  throw new Error(`${command.program} ended with ${signal ?? code}:\n${(stdout + stderr).slice(-3000)}`);
}
