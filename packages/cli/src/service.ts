import {
  type Config,
  formatProblem,
  type HostPort,
  keysNeedingRestart,
  type LoadedConfig,
} from '@hedgerow/config';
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
  reasonOf,
  systemClock,
  withDeadline,
} from '@hedgerow/runtime';
import type { ConfigSource } from './config-source.js';
import { startHttpEndpoint } from './http-endpoint.js';
import { listenFailure } from './listen-failure.js';
import { createLogger } from './logger.js';
import { MemoryGovernor } from './memory-governor.js';

/** What a long-running command builds its parts from. */
export type Service = Readonly<{
  config: Config;
  clock: Clock;
  logger: Logger;
  memory: MemoryBudget;
  telemetry: Telemetry;
  /** Runs at shutdown, the last added first. */
  onStop: (step: () => unknown) => void;
  onReload: (apply: (config: Config) => unknown) => void;
}>;

type ServiceOptions = Readonly<{
  source: ConfigSource;
  http: (config: Config) => readonly [key: string, address: HostPort];
  /** Builds and starts the parts. It gives the text that tells a person what is running. */
  start: (service: Service) => Promise<string>;
}>;

/** On top of the grace that clients get. */
const STOP_MARGIN_MS = 5000;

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
  const reloadSteps: ((config: Config) => unknown)[] = [
    (next) => governor.setLimit(next.memoryMaxBytes),
    (next) => Object.assign(logger, { level: next.logLevel }),
  ];
  for (const warning of loaded.warnings) logger.warn({}, formatProblem(warning));

  let ready = false;
  const [httpKey, httpAddress] = http(config);
  await startHttpEndpoint(httpAddress, { scrape, isReady: () => ready }).catch(
    listenFailure(httpKey, httpAddress),
  );
  process.on('SIGHUP', async () => {
    const applied = ready && (await reload(source, loaded, reloadSteps, logger));
    instruments.reloads.add(1, { outcome: applied ? 'applied' : 'rejected' });
  });
  const banner = await start({
    config,
    clock,
    logger,
    memory: governor.budget,
    telemetry: { meter, tracer: tracing?.tracer ?? null },
    onStop: (step) => stopSteps.unshift(step),
    onReload: (apply) => reloadSteps.push(apply),
  });

  // Later signals are ignored: under npm, one Ctrl-C arrives twice.
  const stopSignal = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  process.stdout.on('error', () => {}).write(banner);
  ready = true;
  logger.info({ signal: await stopSignal }, 'Draining');
  ready = false;
  await withDeadline(clock, config.shutdownGraceMs + STOP_MARGIN_MS, 'Shutdown', async () => {
    for (const step of stopSteps) await step();
  });
  logger.info({}, 'Stopped');
}

async function reload(
  source: ConfigSource,
  atStart: LoadedConfig,
  steps: readonly ((config: Config) => unknown)[],
  logger: Logger,
): Promise<boolean> {
  try {
    const { config, effective, warnings } = source();
    for (const step of steps) await step(config);
    for (const warning of warnings) logger.warn({}, formatProblem(warning));
    const keys = keysNeedingRestart(atStart.effective, effective);
    if (keys.length > 0) logger.warn({ keys }, 'These changes take effect only after a restart');
    logger.info({}, 'Reloaded the settings');
    return true;
  } catch (error) {
    logger.error({ reason: reasonOf(error) }, 'Did not reload the settings; nothing has changed');
    return false;
  }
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
    result.observe(process.memoryUsage.rss(), { kind: 'resident' });
  });
  instruments.memoryWaiters.addCallback((result) => result.observe(memory.waiting));
  instruments.cpu.addCallback((result) => {
    const { user, system } = process.cpuUsage();
    result.observe((user + system) / 1e6);
  });
  return instruments;
}
