import { cpus } from 'node:os';
import {
  eventually,
  freePortBlock,
  type Hedgerow,
  type Properties,
  usageOf,
} from '@hedgerow/testkit/services';
import {
  type LatencyProfile,
  type ProfileName,
  type SlowStore,
  startSlowStore,
} from '@hedgerow/testkit/slow-store';
import { brokerPortOf, Connection, LOOPBACK, type Server } from './client/connection.js';
import type { Build, Contender, ContenderName } from './contenders.js';
import { Loader } from './data/loader.js';
import type { Intake, Measurement } from './measurement.js';
import type { RunOptions } from './options.js';
import type { Processes } from './processes.js';
import type { Row } from './rows.js';
import type { Services } from './services.js';
import { sum } from './stats.js';
import { nowMs } from './time.js';

export type Reader = Server & Readonly<{ process: Hedgerow }>;
export type Profile = ProfileName | LatencyProfile;

/** A contender that is started for each turn, or a server that runs already. */
export type Entrant = Contender | Server;

export type Course = Readonly<{ label?: string; rounds: number; profile: Profile }>;

export type RigParts = Readonly<{
  options: RunOptions;
  services: Services;
  processes: Processes;
  tls: boolean;
  progress(step: string): void;
}>;

const idleSeconds = (): number => sum(cpus().map(({ times }) => times.idle)) / 1000;

/** What one scenario runs on, and what it has found so far. */
export class Rig {
  readonly services: Services;
  readonly processes: Processes;
  readonly loader: Loader;
  /** With TLS if the scenario has it. */
  readonly broker: Server;
  readonly progress: (step: string) => void;
  readonly rows: Row[] = [];
  /** Every contender's turns, by a label. */
  readonly turns = new Map<string, readonly Measurement[]>();
  readonly #options: RunOptions;
  readonly #closers: (() => unknown)[] = [];
  #store: SlowStore;
  #closed = false;

  private constructor({ options, services, processes, tls, progress }: RigParts, store: SlowStore) {
    this.#options = options;
    this.#store = store;
    this.services = services;
    this.processes = processes;
    this.progress = progress;
    this.broker = services.broker(tls);
    this.loader = new Loader(services, store, options.seed);
  }

  static async open(parts: RigParts): Promise<Rig> {
    const tls = parts.tls ? parts.services.certificates.server : undefined;
    return new Rig(parts, await startSlowStore({ ownProcess: true, tls }));
  }

  get store(): SlowStore {
    return this.#store;
  }

  get seed(): number {
    return this.#options.seed;
  }

  /** What makes a Node process trust the store. */
  get env(): NodeJS.ProcessEnv {
    return { NODE_EXTRA_CA_CERTS: this.broker.trust?.caFile };
  }

  /** Picks the size for the form that is running. */
  size<T>(full: T, quick: T): T {
    return this.#options.quick ? quick : full;
  }

  rounds(full: number): number {
    return this.#options.rounds ?? this.size(full, 1);
  }

  /** A contender that is left out takes no turns, and its figures have no rounds. */
  includes(name: ContenderName): boolean {
    return this.#options.contenders?.includes(name) ?? true;
  }

  report(...rows: Row[]): void {
    this.rows.push(...rows);
  }

  onClose(close: () => unknown): void {
    this.#closers.push(close);
  }

  /** For an archiver that must start afresh. The loader's objects go too. */
  async emptyStore(): Promise<void> {
    await this.#store.stop();
    const tls = this.broker.trust && this.services.certificates.server;
    this.#store = await startSlowStore({ ownProcess: true, tls });
  }

  /** Every contender of a round meets the same sequence of delays. */
  useProfile(profile: Profile, round = 0): Promise<void> {
    return this.store.setProfile(profile, this.seed * 1000 + round);
  }

  /** The settings that reach the store and the broker. */
  get connections(): Properties {
    const { port, trust } = this.broker;
    return {
      ...this.store.properties,
      'reader.bootstrap.servers': `${LOOPBACK}:${port}`,
      ...(trust && {
        'reader.broker.security.protocol': 'SSL',
        'reader.broker.ssl.truststore.location': trust.caFile,
      }),
    };
  }

  async startReader({
    build,
    settings,
    index = this.services.inklessProperties,
  }: Contender): Promise<Reader> {
    const { trust } = this.broker;
    const { server, password } = this.services.certificates;
    const listener = trust && {
      'reader.listeners': `SSL://${LOOPBACK}:${await freePortBlock()}`,
      'reader.ssl.keystore.location': server.pkcs12File,
      'reader.ssl.keystore.password': password,
    };
    const properties = { ...this.connections, ...index, ...listener, ...settings };
    const process = await this.processes.start('serve', build, properties, { env: this.env });
    return { process, pid: process.pid, trust, port: await brokerPortOf({ port: process.port, trust }) };
  }

  startArchiver(build: Build, settings: Properties): Promise<Hedgerow> {
    const properties = { ...this.connections, ...settings };
    return this.processes.start('archive', build, properties, { env: this.env, waitFor: '/healthz' });
  }

  /** Lends the entrant's server, which for a contender is a reader that has answered no fetch yet. */
  async withServer<T>(entrant: Entrant, use: (server: Server) => Promise<T>): Promise<T> {
    if ('port' in entrant) return use(entrant);
    const reader = await this.startReader(entrant);
    const result = await use(reader);
    await this.processes.stop(reader.process);
    return result;
  }

  async measure(servers: readonly Pick<Server, 'pid'>[], work: () => Promise<Intake>): Promise<Measurement> {
    const read = () => ({
      atMs: nowMs(),
      server: sum(servers.map(({ pid }) => usageOf(pid).cpuSeconds)),
      broker: usageOf(this.broker.pid).cpuSeconds,
      store: usageOf(this.store.pid).cpuSeconds,
      idle: idleSeconds(),
    });
    await this.store.resetCounters();
    const before = read();
    const { bytes, latenciesMs, seconds, count } = await work();
    const after = read();
    const elapsedSeconds = (after.atMs - before.atMs) / 1000;
    const { gets, bytesSent } = await this.store.counters();
    return {
      bytes,
      latenciesMs,
      count,
      seconds: seconds ?? elapsedSeconds,
      gets,
      downloadedBytes: bytesSent,
      serverCpuSeconds: after.server - before.server,
      brokerCpuSeconds: after.broker - before.broker,
      storeCpuSeconds: after.store - before.store,
      idleCores: (after.idle - before.idle) / elapsedSeconds,
    };
  }

  /** Gives each contender a turn in every round, with a different one first each time. */
  async takeTurns<Name extends ContenderName, Each>(
    contenders: Record<Name, Each>,
    { label, rounds, profile }: Course,
    turn: (contender: Each, round: number) => Promise<Measurement>,
  ): Promise<Record<Name, Measurement[]>> {
    const entries = Object.entries<Each>(contenders).map(([name, contender]) => ({
      name,
      fullName: label ? `${label}: ${name}` : name,
      contender,
      turns: [] as Measurement[],
    }));
    const chosen = entries.filter(({ name }) => this.includes(name as Name));
    for (const { fullName, turns } of chosen) this.turns.set(fullName, turns);
    for (let round = 0; round < this.rounds(rounds); round++) {
      const first = round % chosen.length;
      for (const { fullName, contender, turns } of [...chosen.slice(first), ...chosen.slice(0, first)]) {
        if (this.#closed) throw new Error('The scenario is over');
        this.progress(`${fullName}, round ${round + 1} of ${this.rounds(rounds)}`);
        // Reads that the last turn left running must not be charged to this one.
        await eventually(async () => (await this.store.counters()).getsInFlight === 0);
        await this.useProfile(profile, round);
        turns.push(await turn(contender, round));
      }
    }
    return Object.fromEntries(entries.map(({ name, turns }) => [name, turns])) as Record<Name, Measurement[]>;
  }

  /** `takeTurns`, where a turn is this work on one server, all of it measured. */
  race<Name extends ContenderName>(
    entrants: Record<Name, Entrant>,
    course: Course,
    work: (server: Server, round: number) => Promise<Intake>,
  ): Promise<Record<Name, Measurement[]>> {
    return this.takeTurns(entrants, course, (entrant, round) =>
      this.withServer(entrant, (server) => this.measure([server], () => work(server, round))),
    );
  }

  /** Also ends what a scenario that ran out of time is still doing. */
  async close(): Promise<void> {
    this.#closed = true;
    Connection.closeAll();
    for (const close of this.#closers) await close();
    await this.processes.close().finally(() => this.store.stop());
  }
}
