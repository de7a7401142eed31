import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as metrics from './index.js';
import { DEFINITIONS, prometheusName, renderMetricsReference } from './reference.js';

const INKLESS_METRICS = `
  FetchRate FetchErrorRate FetchTotalTime FindBatchesTime FindBatchesErrorRate FetchPlanTime FetchCompletionTime
  FetchFirstByteTime FetchFileTime FetchPartitionsPerFetchCount FetchBatchesPerPartitionCount
  FetchObjectsPerFetchCount FetchResponseSize PartitionPartialFetchRate PartitionStorageErrorRate
  PartitionCorruptRecordRate PartitionControlPlaneErrorRate RecentDataRequestRate LaggingConsumerRequestRate
  LaggingConsumerRequestRejectedRate LaggingConsumerRateLimitWaitTime HedgeRequestRate HedgeTtfbTriggeredRate
  HedgeTotalTimeTriggeredRate HedgeWonRate CacheSize CacheEntrySize DisklessBytesOutPerSec CacheHitBytesPerSec
  StorageBytesInPerSec StorageLaggingBytesInPerSec CacheHitCount CacheMissCount CacheQueryTime CacheStoreTime
  CacheFetchErrorRate FileFetchErrorRate FetchOffsetRate FetchOffsetErrorRate FetchOffsetTotalTime`.match(
  /\w+/g,
);

const page = renderMetricsReference();

it('matches docs/metrics.md (UPDATE_DOCS=1 rewrites it)', () => {
  const path = join(__dirname, '../../../docs/metrics.md');
  if (process.env.UPDATE_DOCS) writeFileSync(path, page);
  expect(readFileSync(path, 'utf8')).toBe(page);
});

it("maps each of Inkless's read metrics once", () => {
  const mapped = [...page.matchAll(/^\| `([A-Z]\w+)` \|/gm)].map(([, name]) => name);
  expect(mapped).toEqual(INKLESS_METRICS.toSorted());
});

it('covers every table of instruments', () => {
  const tables = Object.entries(metrics).filter(([name]) => /^(?!create).*Instruments$/.test(name));
  expect(new Set(DEFINITIONS)).toEqual(new Set(tables.flatMap(([, table]) => Object.values(table))));
});

it('gives the names that a scrape shows', async () => {
  const { meter, scrape } = metrics.createPrometheusMeter();
  for (const instrument of Object.values(metrics.createInstruments(meter, { ...DEFINITIONS }))) {
    instrument.add?.(1);
    instrument.record?.(1);
    instrument.addCallback?.((result) => result.observe(1));
  }
  const scraped = [...(await scrape()).matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name);
  expect(scraped.sort()).toEqual(DEFINITIONS.map(prometheusName).sort());
});
