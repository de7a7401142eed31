import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import {
  type Hedgerow,
  type HedgerowOptions,
  installRelease,
  type Properties,
  startHedgerow,
} from '@hedgerow/testkit/services';
import type { Build } from './contenders.js';
import type { RunOptions } from './options.js';
import { MIB } from './stats.js';

const LIMIT_KEY = 'reader.memory.max.bytes';

/** The default memory limit, and the 200 MiB that a process may use beyond it. */
export const PROMISED_MIB = 512 + 200;

type Running = Readonly<{ build: Build; hasDefaultLimit: boolean }>;

/** The Hedgerow processes of one scenario. */
export class Processes {
  /** Of each process of this checkout that had the default memory limit. */
  readonly peaksMib: number[] = [];
  readonly #running = new Map<Hedgerow, Running>();
  #closed = false;

  constructor(
    private readonly options: RunOptions,
    private readonly profileDirectory: string,
  ) {}

  async start(
    command: 'serve' | 'archive',
    build: Build,
    settings: Properties,
    options: HedgerowOptions,
  ): Promise<Hedgerow> {
    const properties = build === 'current' ? { ...settings, ...this.options.overrides } : settings;
    const program =
      build === 'current' ? { nodeArgs: this.nodeArgs(command) } : { program: await installRelease() };
    const process = await startHedgerow(command, properties, { ...options, ...program });
    this.#running.set(process, { build, hasDefaultLimit: !(LIMIT_KEY in properties) });
    if (!this.#closed) return process;
    await this.stop(process);
    throw new Error('The scenario is over');
  }

  /** Of a process of this checkout. */
  nodeArgs(command: string): string[] {
    const { nodeArgs, profile } = this.options;
    if (!profile) return [...nodeArgs];
    const directory = join(this.profileDirectory, command);
    mkdirSync(directory, { recursive: true });
    return [...nodeArgs, '--cpu-prof', `--cpu-prof-dir=${directory}`];
  }

  /** Notes its peak memory first. Only an orderly stop lets a profiler write its file. */
  async stop(process: Hedgerow): Promise<void> {
    const running = this.#running.get(process);
    if (!running) return;
    this.#running.delete(process);
    if (!process.child.running)
      throw new Error(`The ${running.build} build ended:\n${process.stderr().slice(-2000)}`);
    if (running.build === 'release') return process.kill();
    if (running.hasDefaultLimit) this.peaksMib.push(process.usage().peakResidentBytes / MIB);
    await (this.options.profile || this.options.nodeArgs.length > 0 ? process.stop() : process.kill());
  }

  /** The end of each running process's log, to explain a failure. */
  logTails(): string {
    return Array.from(
      this.#running,
      ([process, { build }]) => `--- ${build}\n${process.stderr().slice(-1500)}`,
    ).join('\n');
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(Array.from(this.#running.keys(), (process) => this.stop(process)));
  }
}
