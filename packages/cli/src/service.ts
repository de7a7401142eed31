import { once } from 'node:events';
import { type Config, formatProblem, type HostPort } from '@hedgerow/config';
import {
  createInstruments,
  createPrometheusMeter,
  type Instruments,
  processInstruments,
  startTracing,
  type Telemetry,
} from '@hedgerow/metrics';
import {
  type Clock,
  type Logger,
  type MemoryBudget,
  sleep,
  systemClock,
  withDeadline,
} from '@hedgerow/runtime';
import type { ConfigSource } from './config-source.js';
import { startHttpEndpoint } from './http-endpoint.js';
import { listenFailure } from './listen-failure.js';
import { createLogger } from './logger.js';
import { MemoryGovernor } from './memory-governor.js';
import { Reloader, type ReloadStep } from './reloader.js';

/** What a long-running command builds its parts from. */
export type ServiceContext = Readonly<{
  config: Config;
  clock: Clock;
  logger: Logger;
  memory: MemoryBudget;
  telemetry: Telemetry;
  /** Where `/metrics` is. */
  http: HostPort;
  /** Aborts at SIGTERM or SIGINT. A slow start should end with it. */
  signal: AbortSignal;
  /** Runs at shutdown, or when the start fails, the last added first. */
  onStop: (step: () => unknown) => void;
  onReload: (apply: ReloadStep) => void;
}>;

type ServiceOptions = Readonly<{
  source: ConfigSource;
  http: (config: Config) => readonly [key: string, address: HostPort];
  /** Builds and starts the parts. It gives the text that tells a person what is running. */
  start: (service: ServiceContext) => Promise<string>;
}>;

/** On top of the delay and the grace that clients get. */
const STOP_MARGIN_MS = 5000;
/** How long a start that was interrupted has to notice. */
const INTERRUPT_MS = 1000;

/** Runs until SIGTERM or SIGINT, and reloads on SIGHUP. */
export async function runService({ source, http, start }: ServiceOptions): Promise<void> {
  const loaded = source();
  const { config } = loaded;
  const clock = systemClock;
  const logger = createLogger(config);
  const governor = new MemoryGovernor(config.memoryMaxBytes, clock);
  const { meter, scrape } = createPrometheusMeter();
  const tracing = await startTracing(process.env);
  const instruments = observeProcess(createInstruments(meter, processInstruments), governor);
  const stopSteps: (() => unknown)[] = [() => governor.stop(), () => tracing?.shutdown().catch(() => {})];
  const stop = (): Promise<void> => {
    const timeoutMs = config.listener.shutdownDelayMs + config.shutdownGraceMs + STOP_MARGIN_MS;
    return withDeadline(clock, timeoutMs, 'Shutdown', async () => {
      for (const step of stopSteps.splice(0)) await step();
    });
  };
  const reloader = new Reloader(source, loaded, logger);
  reloader.add((next) => governor.setLimit(next.memoryMaxBytes));
  reloader.add((next) => Object.assign(logger, { level: next.logLevel }));
  for (const warning of loaded.warnings) logger.warn({}, formatProblem(warning));

  const stopping = new AbortController();
  const { signal } = stopping;
  const stopped = once(signal, 'abort');
  // Later signals change nothing: under npm, one Ctrl-C arrives twice.
  for (const name of ['SIGTERM', 'SIGINT']) process.on(name, () => stopping.abort(name));
  let started = false;
  const isReady = (): boolean => started && !signal.aborted;
  process.on('SIGHUP', async () => {
    const applied = isReady() && (await reloader.reload());
    instruments.reloads.add(1, { outcome: applied ? 'applied' : 'rejected' });
  });

  const [httpKey, httpAddress] = http(config);
  const starting = start({
    config,
    clock,
    logger,
    memory: governor.budget,
    telemetry: { meter, tracer: tracing?.tracer ?? null },
    http: await startHttpEndpoint(httpAddress, { scrape, isReady }).catch(
      listenFailure(httpKey, httpAddress),
    ),
    signal,
    onStop: (step) => stopSteps.unshift(step),
    onReload: (apply) => reloader.add(apply),
  });
  try {
    const banner = await Promise.race([starting, stopped.then(() => sleep(clock, INTERRUPT_MS))]);
    if (banner) process.stdout.on('error', () => {}).write(banner);
  } catch (error) {
    if (!signal.aborted) {
      await stop().catch(() => {});
      throw error;
    }
  }
  started = true;
  await stopped;
  logger.info({ signal: signal.reason }, 'Draining');
  await stop();
  logger.info({}, 'Stopped');
}

function observeProcess(
  instruments: Instruments<typeof processInstruments>,
  governor: MemoryGovernor,
): Instruments<typeof processInstruments> {
  const memory = governor.budget;
  instruments.memory.addCallback((result) => {
    result.observe(governor.limitBytes, { kind: 'limit' });
    result.observe(memory.limitBytes, { kind: 'budget' });
    result.observe(memory.usedBytes, { kind: 'used' });
    result.observe(governor.residentBytes, { kind: 'resident' });
  });
  instruments.memoryWaiters.addCallback((result) => result.observe(memory.waiting));
  instruments.cpu.addCallback((result) => {
    const { user, system } = process.cpuUsage();
    result.observe((user + system) / 1e6);
  });
  return instruments;
}
