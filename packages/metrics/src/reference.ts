import { archiveInstruments } from './archive-instruments.js';
import type { Definition, InstrumentTable } from './instrument-table.js';
import { plannerInstruments } from './planner-instruments.js';
import { processInstruments } from './process-instruments.js';
import { withUnitSuffix } from './prometheus.js';
import { quotaInstruments } from './quota-instruments.js';
import { readerInstruments } from './reader-instruments.js';
import { serverInstruments } from './server-instruments.js';
import { sharedCacheInstruments } from './shared-cache-instruments.js';

const SECTIONS: Readonly<Record<string, InstrumentTable>> = {
  'Clients and the broker': serverInstruments,
  'Use by topic and by client': quotaInstruments,
  'Fetches and the index': readerInstruments,
  'Store reads, hedging and the cache': plannerInstruments,
  Redis: sharedCacheInstruments,
  Archiver: archiveInstruments,
  'Every process': processInstruments,
};

export const DEFINITIONS: readonly Definition[] = Object.values(SECTIONS).flatMap(Object.values);

const INTRODUCTION = `# Metrics

<!-- Generated from packages/metrics/src. To update: UPDATE_DOCS=1 npx jest packages/metrics/src/reference -->

Each process serves Prometheus text at \`/metrics\`: a reader on \`reader.http.listener\`, and an archiver on \`reader.archive.http.listener\`. [Operating](operating.md) has the dashboard, the alerts and traces.

A counter or a histogram appears with its first event, and so does each combination of its labels. Until then a query finds nothing rather than 0, and \`rate\` never sees that first event. A histogram gives three series: \`_bucket\`, \`_sum\` and \`_count\`.`;

const INKLESS_INTRODUCTION = `## From Inkless's names

Inkless reports times in milliseconds, and these are in seconds. Where it reports a rate, take \`rate()\` of the series.`;

export function prometheusName({ name, unit, kind }: Definition): string {
  const ending = kind === 'counter' || kind === 'total' ? '_total' : '';
  return withUnitSuffix(name.replaceAll('.', '_'), unit) + ending;
}

function table(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const line = (cells: readonly string[]): string => `| ${cells.join(' | ')} |`;
  return [line(header), `|${'---|'.repeat(header.length)}`, ...rows.map(line)].join('\n');
}

function metricRow(definition: Definition): string[] {
  const { kind, labels = {}, description } = definition;
  return [
    `\`${prometheusName(definition)}\``,
    kind === 'total' ? 'counter' : kind,
    Object.entries(labels)
      .map(([label, values]) => `\`${label}\`: ${values}`)
      .join('<br>'),
    `${description}.`,
  ];
}

function inklessRows(definition: Definition): string[][] {
  return Object.entries(definition.inkless ?? {}).map(([theirs, selector]) => {
    const countsEvents = definition.kind === 'histogram' && theirs.endsWith('Rate');
    const series = `${prometheusName(definition)}${countsEvents ? '_count' : ''}`;
    return [`\`${theirs}\``, `\`${series}${selector && `{${selector}}`}\``];
  });
}

export function renderMetricsReference(): string {
  const sections = Object.entries(SECTIONS).flatMap(([title, instruments]) => [
    `## ${title}`,
    table(['Metric', 'Type', 'Labels', 'Meaning'], Object.values(instruments).map(metricRow)),
  ]);
  const inkless = table(['Inkless', 'Hedgerow'], DEFINITIONS.flatMap(inklessRows).sort());
  return `${[INTRODUCTION, ...sections, INKLESS_INTRODUCTION, inkless].join('\n\n')}\n`;
}
