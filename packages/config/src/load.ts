import { isLoopback, usesSasl } from './addresses.js';
import { type Command, NEEDS, type Needs } from './commands.js';
import { type EffectiveSetting, listEffective } from './effective.js';
import { type Findings, readEntries } from './entries.js';
import { isKey } from './keys/table.js';
import { type Environment, hasPlaceholder } from './placeholders.js';
import { ConfigError, type Problem } from './problems.js';
import { archiveBroker, archiveSettings } from './sections/archive.js';
import { indexSettings } from './sections/batch-index.js';
import { brokerSettings, namesBroker } from './sections/broker.js';
import { limitSettings } from './sections/limits.js';
import { checkAgainstBroker, checkForDev, checkPortIsSpare, listenerSettings } from './sections/listener.js';
import { plannerSettings, readerSettings, redisSettings } from './sections/reading.js';
import { storageSettings } from './sections/storage.js';
import { devSettings, janitorSettings, produceSettings } from './sections/writing.js';
import type { ArchiveSettings, Config, PlannerSettings, ReaderSettings } from './settings.js';
import { reportUnknownKeys } from './unknown-keys.js';
import { Values } from './values.js';

export type LoadOptions = Readonly<{
  file?: string;
  /** Each as `key=value`, taken literally. */
  overrides: readonly string[];
  command: Command;
  /** Resolves `${env:NAME}`, and its `KAFKA_INKLESS_*` and `KAFKA_READER_*` variables fill what is left unset. */
  env: Environment;
}>;

export type LoadedConfig = Readonly<{
  config: Config;
  warnings: readonly Problem[];
  effective: readonly EffectiveSetting[];
}>;

export const defaultPlannerSettings: PlannerSettings = plannerSettings(new Values(), false);
export const defaultReaderSettings: ReaderSettings = readerSettings(new Values());

/** Reads files, never the network. Throws one `ConfigError` with every problem that it found. */
export function loadConfig({ file, overrides, command, env }: LoadOptions): LoadedConfig {
  const findings: Findings = { problems: [], warnings: [] };
  const values = new Values(readEntries({ file, overrides, env }, findings), env, findings);
  reportUnknownKeys(values);
  const config = buildConfig(values, command);
  // Our keys are checked even where this command has no use for them, but their secrets need not be here.
  for (const [key, { text }] of values.entries) {
    if (key.startsWith('reader.') && isKey(key) && !hasPlaceholder(text)) values.get(key);
  }
  const warnings = inFileOrder(findings.warnings);
  if (findings.problems.length > 0) throw new ConfigError(inFileOrder(findings.problems), warnings);
  return { config, warnings, effective: listEffective(values) };
}

function buildConfig(values: Values, command: Command): Config {
  const needs: Needs = NEEDS[command];
  const index = indexSettings(needs.index === 'none' ? values.quietly() : values);
  const besideInkless = index.kind === 'postgres' && index.owner === 'inkless';
  if (besideInkless && needs.index !== 'any') refuseInkless(values, command);
  const storage = storageSettings(values, besideInkless);
  // Beside Inkless the broker does all the writing, so the keys for that are its business.
  const writingValues = besideInkless ? values.quietly() : values;
  return {
    ...networkSettings(values, command),
    limits: limitSettings(values),
    memoryMaxBytes: values.get('reader.memory.max.bytes'),
    planner: plannerSettings(values, storage.kind === 's3'),
    reader: readerSettings(values),
    storage,
    index,
    redis: needs.redis ? redisSettings(values) : null,
    archive: archiveFor(values, needs),
    produce: produceSettings(writingValues),
    janitor: janitorSettings(writingValues),
    dev: devSettings(values),
    objectKeyPrefix: values.get('inkless.object.key.prefix'),
    maskObjectKeyPrefix: values.get('inkless.object.key.log.prefix.masked'),
    logLevel: values.get('reader.log.level'),
    shutdownGraceMs: values.get('reader.shutdown.grace.ms'),
  };
}

function refuseInkless(values: Values, command: Command): void {
  const key = values.setKeysUnder('inkless.control.plane.')[0] ?? 'diskless.storage.system.enable';
  values.findings.problems.push({
    key,
    origin: values.entries.get(key)?.origin,
    message: `${command} works on an index of Hedgerow's own, and Hedgerow never writes to Inkless's. Use serve, or a file that names another database under reader.index.*`,
  });
}

function networkSettings(values: Values, command: Command): Pick<Config, 'listener' | 'broker' | 'http'> {
  const needs: Needs = NEEDS[command];
  const listens = needs.listener !== 'none';
  if (needs.listener === 'loopback') requireLoopback(values, command);
  const listener = listenerSettings(values, listens);
  const http = values.get('reader.http.listener');
  if (listens) checkPortIsSpare(values, listener, http, 'reader.http.listener');
  if (needs.listener === 'builtIn') checkForDev(values, listener);

  const hasBroker = needs.broker === 'required' || (needs.broker === 'optional' && namesBroker(values));
  const broker = hasBroker ? brokerSettings(values) : undefined;
  if (broker && listens) checkAgainstBroker(values, listener, broker);
  return { listener, http, ...(broker && { broker }) };
}

function requireLoopback(values: Values, command: Command): void {
  const { protocol, address } = values.get('reader.listeners');
  if (isLoopback(address.host) && !usesSasl(protocol)) return;
  values.fail(
    'reader.listeners',
    `must be on loopback and without SASL for ${command}, which has no logins and would let anyone read the whole archive. Use PLAINTEXT://127.0.0.1:${address.port}`,
  );
}

function archiveFor(values: Values, { archiver }: Needs): ArchiveSettings {
  const archive = archiveSettings(values);
  const hasTopics = archive.topics.length > 0;
  const required = archiver === 'required';
  if (required && !hasTopics) values.fail('reader.archive.topics', 'is required: name the topics to archive');
  const broker =
    required || (archiver === 'optional' && hasTopics) ? archiveBroker(values, required) : undefined;
  return { ...archive, ...(broker && { broker }) };
}

function inFileOrder(problems: readonly Problem[]): Problem[] {
  const lineOf = ({ origin }: Problem): number =>
    origin?.kind === 'file' ? origin.line : Number.MAX_SAFE_INTEGER;
  return problems.toSorted((a, b) => lineOf(a) - lineOf(b));
}
