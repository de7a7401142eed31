import { ConfigError, formatProblem, type LoadedConfig, loadConfig, type Problem } from '@hedgerow/config';
import type { StoredRange } from '@hedgerow/control-plane';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import { checkPairing } from '../archive/pairing.js';
import { checkIndex } from '../check/batch-index.js';
import { checkArchiver, checkBroker } from '../check/broker.js';
import { checkDescriptors } from '../check/descriptors.js';
import { type CheckContext, type Finding, failure } from '../check/finding.js';
import { formatJson, print } from '../check/format.js';
import { checkPorts } from '../check/ports.js';
import { type Probe, probeStore } from '../check/probe.js';
import { checkRedis } from '../check/redis.js';
import { type CheckReport, renderCheck } from '../check/report.js';
import { checkStore } from '../check/store.js';
import type { CommonOptions } from '../config-source.js';

type CheckOptions = CommonOptions & Readonly<{ probe?: boolean; json?: boolean }>;
type Probed = Readonly<{ findings: Finding[]; probe: Probe | null }>;

export async function check(file: string, options: CheckOptions): Promise<void> {
  const found = await examine(file, options);
  const report = { ok: found.findings.every(({ status }) => status !== 'failed'), ...found };
  await print(options.json ? formatJson(report) : renderCheck(report));
  if (!report.ok) process.exitCode = 1;
}

function settingsFindings(status: Finding['status'], problems: readonly Problem[]): Finding[] {
  return problems.map((problem) => ({ subject: 'settings', status, detail: formatProblem(problem) }));
}

async function examine(file: string, options: CheckOptions): Promise<Omit<CheckReport, 'ok'>> {
  let loaded: LoadedConfig;
  try {
    loaded = loadConfig({ command: 'check', file, overrides: options.override ?? [], env: process.env });
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    const findings = [
      ...settingsFindings('failed', error.problems),
      ...settingsFindings('warning', error.warnings),
    ];
    return { settings: [], findings, probe: null };
  }

  const warnings = settingsFindings('warning', loaded.warnings);
  const warn = (fields: object, message: string): void => {
    const detail = `${message} ${JSON.stringify(fields)}`;
    if (!warnings.some((known) => known.detail === detail))
      warnings.push({ subject: 'settings', status: 'warning', detail });
  };
  const context = { config: loaded.config, clock: systemClock, logger: { ...silentLogger, warn } };
  const broker = checkBroker(context);
  const index = checkIndex(context);
  const store = index.then(({ ranges }) => checkStore(context, ranges));
  const findings = await Promise.all([
    broker.then(({ findings }) => findings),
    checkArchiver(context),
    index.then(({ finding }) => finding),
    store,
    checkPairing(context),
    checkRedis(context),
    checkDescriptors(context),
    broker.then(({ nodes }) => checkPorts(context, nodes)),
  ]);
  // Last and alone, so that the other checks don't disturb its times.
  const readable = (await store).status === 'ok' ? (await index).ranges : [];
  const probed = options.probe ? await runProbe(context, readable) : { findings: [], probe: null };
  const valid: Finding = { subject: 'settings', status: 'ok', detail: `${file} is valid` };
  return {
    settings: loaded.effective,
    findings: [valid, ...warnings, ...findings.flat(), ...probed.findings],
    probe: probed.probe,
  };
}

async function runProbe(context: CheckContext, ranges: readonly StoredRange[]): Promise<Probed> {
  const subject = 'probe';
  if (ranges.length === 0) {
    const detail = 'It needs an index with records in it, and a store that holds them';
    return { findings: [{ subject, status: 'skipped', detail }], probe: null };
  }
  try {
    const probe = await probeStore(context, ranges);
    const { failures, reads } = probe;
    const detail = `${failures.length} of ${failures.length + reads} reads failed, the first with: ${failures[0]}`;
    return { findings: failures.length > 0 ? [{ subject, status: 'warning', detail }] : [], probe };
  } catch (error) {
    return { findings: [failure(subject, error, [])], probe: null };
  }
}
