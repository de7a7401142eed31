import type { EffectiveSetting } from '@hedgerow/config';
import { formatBytes } from '../format-bytes.js';
import type { Finding } from './finding.js';
import { formatTable, plural } from './format.js';
import type { Distribution, Probe } from './probe.js';

/** What `--json` prints. */
export type CheckReport = Readonly<{
  ok: boolean;
  settings: readonly EffectiveSetting[];
  findings: readonly Finding[];
  probe: Probe | null;
}>;

const STATUS = { ok: 'ok', warning: 'warning', failed: 'FAILED', skipped: 'skipped' };

/** Where things are. With the keys that SIGHUP tunes, they are the defaults worth a line. */
const PLACE_KEY =
  /^reader\.(.*listeners|http\.listener|.*bootstrap\.servers|.*security\.protocol|data\.dir)$/;

/** The verdict comes last, so that it is what stays on the screen. */
export function renderCheck({ settings, findings, probe }: CheckReport): string {
  const lineOf = ({ key, value }: EffectiveSetting): string =>
    `${key}=${(value ?? '').replace(/\r?\n/g, '\\n')}`;
  const given = settings.filter(({ source }) => source !== 'default');
  const defaults = settings.filter(
    ({ key, value, source, reloads }) =>
      source === 'default' && value && ((reloads && !key.includes('.ssl.')) || PLACE_KEY.test(key)),
  );
  const sections: [title: string, rows: string[][]][] = [
    ['Your settings', given.map((setting) => [setting.source, lineOf(setting)])],
    ['Main defaults (--json lists all)', defaults.map((setting) => [lineOf(setting)])],
    ['Checks', findings.flatMap(findingRows)],
  ];
  const parts = sections
    .filter(([, rows]) => rows.length > 0)
    .map(([title, rows]) => `${title}\n${formatTable(rows)}`);
  return `${[...parts, ...(probe ? [renderProbe(probe)] : []), verdict(findings)].join('\n\n')}\n`;
}

function findingRows({ status, subject, detail, remedy }: Finding): string[][] {
  return [[STATUS[status], subject, detail], ...(remedy ? [['', '', `→ ${remedy}`]] : [])];
}

function verdict(findings: readonly Finding[]): string {
  const count = (wanted: Finding['status']): number =>
    findings.filter(({ status }) => status === wanted).length;
  const outcome = count('failed') > 0 ? `${plural(count('failed'), 'check')} failed` : 'No check failed';
  return `${outcome}${count('warning') > 0 ? `; ${plural(count('warning'), 'warning')}` : ''}.`;
}

function renderProbe({ reads, bytes, firstByteMs, totalMs, hedging }: Probe): string {
  const row = (title: string, times: Distribution): string[] => [
    title,
    ...Object.values(times).map((ms) => `${ms.toFixed(1)} ms`),
  ];
  const table = formatTable([
    ['', ...Object.keys(totalMs)],
    row('first byte', firstByteMs),
    row('last byte', totalMs),
  ]);
  const title = `Store latency: ${plural(reads, 'read')} of ${formatBytes(Math.round(bytes / reads))} on average, unhedged`;
  return `${title}\n${table}\n\n${renderHedging(hedging)}`;
}

function renderHedging(hedging: Probe['hedging']): string {
  const { mode, firstByteThresholdMs, totalThresholdMs, budgetPercent, extraRequestsPercent } = hedging;
  if (mode === 'off') return 'Hedging is off.';
  const triggers = [
    firstByteThresholdMs > 0 && `with no first byte after ${firstByteThresholdMs} ms`,
    totalThresholdMs > 0 && `unfinished after ${totalThresholdMs} ms`,
    mode === 'adaptive' && 'whose body stalls',
  ];
  return `Hedging (${mode})\n${formatTable([
    ['hedges', `a read ${triggers.filter(Boolean).join(', or ')}`],
    ['extra cost', `${extraRequestsPercent}% more GETs on this sample; the budget allows ${budgetPercent}%`],
  ])}`;
}
