import { mkdirSync, readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { type OwnIndex, openOwnIndex } from '@hedgerow/control-plane';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import {
  eventually,
  type Hedgerow,
  type HedgerowOptions,
  type Properties,
  startHedgerow,
  tempDir,
  usageOf,
} from '@hedgerow/testkit/services';
import {
  type LatencyProfile,
  type ProfileName,
  type SlowStore,
  startSlowStore,
} from '@hedgerow/testkit/slow-store';
import { brokerPortOf } from './client/connection.js';
import { Loader } from './data/loader.js';
import { type Intake, type Measurement, mergeMeasurements, type Summary, summarize } from './measurement.js';
import { atMost, type Row } from './rows.js';
import type { RunOptions } from './scenario.js';
import { type CurvePoint, figure, MIB, sum, tailCurve } from './stats.js';

/** A process that answers fetches at `port`. */
export type Server = Readonly<{ pid: number; port: number }>;
export type Reader = Server & Readonly<{ process: Hedgerow }>;
export type Profile = ProfileName | LatencyProfile;
export type Result = Summary & Readonly<{ latenciesMs: readonly number[] }>;

const MEMORY_ALLOWANCE_BYTES = 200 * MIB;

/** What one scenario runs on: a store, an index and readers, each a process apart from this one, the client. */
export class Rig {
  readonly loader: Loader;
  readonly summaries: Summary[] = [];
  readonly curves: Record<string, CurvePoint[]> = {};
  readonly #processes: { label: string; process: Hedgerow; limitBytes: number; peakBytes?: number }[] = [];
  readonly #closers: (() => unknown)[] = [];
  #checkedOffsets = 0;

  private constructor(
    private readonly name: string,
    private readonly options: RunOptions,
    readonly store: SlowStore,
    private readonly index: OwnIndex,
    private readonly dataDir: string,
    readonly progress: (step: string) => void,
  ) {
    this.loader = new Loader(store, index, options.seed);
  }

  static async open(name: string, options: RunOptions, progress: (step: string) => void): Promise<Rig> {
    const dataDir = tempDir('bench');
    const [store, index] = await Promise.all([
      startSlowStore({ ownProcess: true, seed: options.seed }),
      openOwnIndex(
        { kind: 'sqlite', path: join(dataDir, 'index.sqlite') },
        { clock: systemClock, logger: silentLogger },
      ),
    ]);
    return new Rig(name, options, store, index, dataDir, progress);
  }

  get seed(): number {
    return this.options.seed;
  }

  /** Picks the size for the form that is running. */
  size<T>(full: T, quick: T): T {
    return this.options.quick ? quick : full;
  }

  onClose(close: () => unknown): void {
    this.#closers.push(close);
  }

  async startProcess(
    command: 'dev' | 'serve' | 'archive',
    label: string,
    settings: Properties,
    options: HedgerowOptions = {},
  ): Promise<Hedgerow> {
    const { nodeArgs, overrides, directory } = this.options;
    const cwd = nodeArgs.length > 0 ? join(directory, this.name, label.replace(/\W+/g, '-')) : tempDir('cwd');
    mkdirSync(cwd, { recursive: true });
    const properties = {
      ...this.store.properties,
      'reader.data.dir': this.dataDir,
      ...overrides,
      ...settings,
    };
    const process = await startHedgerow(command, properties, { nodeArgs, cwd, ...options });
    const limitBytes = (await process.metrics()).sum('hedgerow_memory_bytes', { kind: 'limit' });
    this.#processes.push({ label, process, limitBytes });
    return process;
  }

  /** `serve` when the settings name a broker, else `dev`. */
  async startReader(label: string, settings: Properties, options?: HedgerowOptions): Promise<Reader> {
    const command = 'reader.bootstrap.servers' in settings ? 'serve' : 'dev';
    const process = await this.startProcess(command, label, settings, options);
    return { process, pid: process.pid, port: await brokerPortOf(process.port) };
  }

  async startReaders<Name extends string>(settings: Record<Name, Properties>): Promise<Record<Name, Reader>> {
    this.progress('starting readers');
    const started = Object.entries<Properties>(settings).map(async ([name, each]) => [
      name,
      await this.startReader(name, each),
    ]);
    return Object.fromEntries(await Promise.all(started));
  }

  /** Notes its peak memory first. An orderly stop lets a profiler write its file. */
  async stopProcess(process: Hedgerow): Promise<void> {
    const entry = this.#processes.find((each) => each.process === process);
    if (!entry || entry.peakBytes !== undefined) return;
    if (!process.child.running) throw new Error(`${entry.label} ended:\n${process.stderr().slice(-2000)}`);
    entry.peakBytes = process.usage().peakResidentBytes;
    await process.stop();
  }

  /** Every contender of a round meets the same sequence of delays. */
  useProfile(profile: Profile, round = 0): Promise<void> {
    return this.store.setProfile(profile, this.seed * 1000 + round);
  }

  /** GETs and bytes are counted by the store, not by the reader. */
  async measure(servers: readonly Pick<Server, 'pid'>[], work: () => Promise<Intake>): Promise<Measurement> {
    const cpuSeconds = (): readonly [server: number, store: number, client: number, idle: number] => [
      sum(servers.map(({ pid }) => usageOf(pid).cpuSeconds)),
      usageOf(this.store.pid).cpuSeconds,
      ownCpuSeconds(),
      sum(cpus().map(({ times }) => times.idle)) / 1000,
    ];
    await this.store.resetCounters();
    const before = cpuSeconds();
    const startedAt = performance.now();
    const { bytes, checkedOffsets, latenciesMs } = await work();
    const seconds = (performance.now() - startedAt) / 1000;
    const after = cpuSeconds();
    const { gets, bytesSent } = await this.store.counters();
    this.#checkedOffsets += checkedOffsets;
    return {
      bytes,
      checkedOffsets,
      latenciesMs,
      seconds,
      gets,
      downloadedBytes: bytesSent,
      serverCpuSeconds: after[0] - before[0],
      storeCpuSeconds: after[1] - before[1],
      clientCpuSeconds: after[2] - before[2],
      idleCpuSeconds: after[3] - before[3],
    };
  }

  /** Adds a line to the scenario's table of runs. */
  record(label: string, measurement: Measurement): Result {
    const summary = summarize(label, measurement);
    this.summaries.push(summary);
    return { ...summary, latenciesMs: measurement.latenciesMs };
  }

  /** Gives each contender a turn in every round, with a different one first each time, and records the totals. */
  async interleave<Name extends string, Contender>(
    label: string,
    contenders: Record<Name, Contender>,
    rounds: number,
    turn: (contender: Contender, round: number) => Promise<Measurement>,
  ): Promise<Record<Name, Result>> {
    const entries = Object.entries<Contender>(contenders).map(([name, contender]) => ({
      name,
      contender,
      parts: [] as Measurement[],
    }));
    for (let round = 0; round < rounds; round++) {
      const first = round % entries.length;
      for (const { name, contender, parts } of [...entries.slice(first), ...entries.slice(0, first)]) {
        this.progress(`${label}: ${name}, round ${round + 1} of ${rounds}`);
        // Reads that the last turn left running must not be charged to this one.
        await eventually(async () => (await this.store.counters()).getsInFlight === 0);
        parts.push(await turn(contender, round));
      }
    }
    const results = entries.map(({ name, parts }) => [
      name,
      this.record(`${label}: ${name}`, mergeMeasurements(parts)),
    ]);
    return Object.fromEntries(results);
  }

  /** `interleave`, for contenders that are one server each and meet the same store. */
  compare<Name extends string>(
    label: string,
    servers: Record<Name, Server>,
    { rounds, profile }: Readonly<{ rounds: number; profile: Profile }>,
    work: (port: number, round: number) => Promise<Intake>,
  ): Promise<Record<Name, Result>> {
    return this.interleave(label, servers, rounds, async (server, round) => {
      await this.useProfile(profile, round);
      return this.measure([server], () => work(server.port, round));
    });
  }

  /** Unmeasured work that lets the JIT compile and connection pools fill. Every contender gets the same. */
  async warmUp(
    servers: Readonly<Record<string, Server>> | readonly Server[],
    profile: Profile,
    work: (port: number) => Promise<unknown>,
  ): Promise<void> {
    this.progress('warming up');
    await this.useProfile(profile, -1);
    for (const { port } of Object.values(servers)) await work(port);
  }

  plot(results: Readonly<Record<string, Result>>): void {
    for (const [name, { latenciesMs }] of Object.entries(results)) this.curves[name] = tailCurve(latenciesMs);
  }

  /** Stops the readers, and gives the rows that every scenario has. */
  async finish(): Promise<Row[]> {
    await Promise.all(this.#processes.map(({ process }) => this.stopProcess(process)));
    const memory = this.#processes
      .map(({ label, limitBytes, peakBytes = 0 }) => ({ label, limitBytes, peakBytes }))
      .sort((a, b) => b.peakBytes - b.limitBytes - (a.peakBytes - a.limitBytes))
      .slice(0, 1)
      .map(({ label, limitBytes, peakBytes }) =>
        atMost(
          'Peak resident memory',
          { value: peakBytes / MIB, unit: ' MiB', from: label },
          (limitBytes + MEMORY_ALLOWANCE_BYTES) / MIB,
        ),
      );
    if (this.#checkedOffsets === 0) return memory;
    // A wrong offset has thrown by now, and failed the scenario.
    const measured = `0 of ${figure(this.#checkedOffsets)}`;
    return [...memory, { what: 'Wrong offsets', target: '0', measured, verdict: 'met' }];
  }

  /** The end of each process's log, to explain a failure. */
  logTails(): string {
    return this.#processes
      .map(({ label, process }) => `--- ${label}\n${process.stderr().slice(-1000)}`)
      .join('\n');
  }

  async close(): Promise<void> {
    await Promise.all(this.#processes.map(({ process }) => process.kill()));
    for (const close of this.#closers) await close();
    await Promise.all([this.store.stop(), this.index.close()]);
  }
}

/** Of this process, and of the client programs that it has run to their end. */
function ownCpuSeconds(): number {
  const stat = readFileSync('/proc/self/stat', 'utf8');
  const fields = stat.slice(stat.lastIndexOf(') ') + 2).split(' ');
  return sum(fields.slice(11, 15).map(Number)) / 100;
}
