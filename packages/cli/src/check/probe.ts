import type { HedgeSettings } from '@hedgerow/config';
import type { StoredRange } from '@hedgerow/control-plane';
import { StoreModel } from '@hedgerow/fetch-planner';
import { type Clock, reasonOf, withDeadline } from '@hedgerow/runtime';
import type { ObjectStore } from '@hedgerow/storage';
import type { CheckContext } from './finding.js';
import { openStoreToRead } from './store.js';

const READS = 200;
const CONCURRENCY = 4;
const MAX_READ_BYTES = 1024 * 1024;
/** No read starts later than this. */
const TIME_LIMIT_MS = 15_000;

type Sample = Readonly<{ firstByteMs: number; totalMs: number; bytes: number }>;

export type Distribution = Readonly<Record<'p50' | 'p90' | 'p99' | 'max', number>>;

export type Probe = Readonly<{
  reads: number;
  bytes: number;
  /** The cause of each read that failed. Those are in no other figure. */
  failures: readonly string[];
  firstByteMs: Distribution;
  totalMs: Distribution;
  hedging: Readonly<{
    mode: 'adaptive' | 'fixed' | 'off';
    /** 0 is off, here and below. */
    firstByteThresholdMs: number;
    totalThresholdMs: number;
    budgetPercent: number;
    /** The share of the sampled reads that those thresholds would have hedged, within the budget. */
    extraRequestsPercent: number;
  }>;
}>;

/** Times plain reads of the given ranges, with no hedge or retry. Rejects if none succeeds. */
export async function probeStore(context: CheckContext, ranges: readonly StoredRange[]): Promise<Probe> {
  const { clock, config } = context;
  const store = await openStoreToRead(context);
  const samples: Sample[] = [];
  const failures: string[] = [];
  const stopAt = clock.now() + TIME_LIMIT_MS;
  let started = 0;
  const readNext = (): Promise<Sample> =>
    withDeadline(clock, config.planner.readTimeoutMs, 'A read', (signal) =>
      timeRead(store, ranges[started % ranges.length] as StoredRange, clock, signal),
    );
  const work = async (): Promise<void> => {
    await readNext().catch(() => {}); // It pays for the connection, which a running reader has already.
    while (started++ < READS && clock.now() < stopAt) {
      await readNext().then(
        (sample) => samples.push(sample),
        (error: unknown) => failures.push(reasonOf(error)),
      );
    }
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, work)).finally(() => store.close());
  if (samples.length === 0) throw new Error(failures[0] ?? 'The store answered no read in time');
  return {
    reads: samples.length,
    bytes: samples.reduce((sum, { bytes }) => sum + bytes, 0),
    failures,
    firstByteMs: distributionOf(samples.map(({ firstByteMs }) => firstByteMs)),
    totalMs: distributionOf(samples.map(({ totalMs }) => totalMs)),
    hedging: hedgingFor(samples, config.planner.hedge, clock),
  };
}

async function timeRead(
  store: ObjectStore,
  { objectKey, byteOffset, byteSize }: StoredRange,
  clock: Clock,
  signal: AbortSignal,
): Promise<Sample> {
  const bytes = Math.min(byteSize, MAX_READ_BYTES);
  const startedAt = clock.now();
  let firstByteMs: number | undefined;
  await store.read(objectKey, { start: byteOffset, end: byteOffset + bytes }, signal, () => {
    firstByteMs ??= clock.now() - startedAt;
  });
  const totalMs = clock.now() - startedAt;
  return { firstByteMs: firstByteMs ?? totalMs, totalMs, bytes };
}

const toTenths = (value: number): number => Math.round(value * 10) / 10;

function distributionOf(values: readonly number[]): Distribution {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (share: number): number => toTenths(sorted[Math.ceil(share * sorted.length) - 1] ?? 0);
  return { p50: at(0.5), p90: at(0.9), p99: at(0.99), max: at(1) };
}

function hedgingFor(
  samples: readonly Sample[],
  { fixed, budgetPercent }: HedgeSettings,
  clock: Clock,
): Probe['hedging'] {
  const model = new StoreModel(clock);
  for (const { firstByteMs } of samples) model.observeFirstByte(firstByteMs);
  const chosen = fixed ?? { firstByteMs: model.thresholdMs(budgetPercent), totalMs: 0 };
  const isOff = budgetPercent === 0 || chosen.firstByteMs + chosen.totalMs === 0;
  const thresholds = isOff ? { firstByteMs: 0, totalMs: 0 } : chosen;
  const hedged = samples.filter((sample) =>
    (['firstByteMs', 'totalMs'] as const).some(
      (time) => thresholds[time] > 0 && sample[time] > thresholds[time],
    ),
  );
  return {
    mode: isOff ? 'off' : fixed ? 'fixed' : 'adaptive',
    firstByteThresholdMs: toTenths(thresholds.firstByteMs),
    totalThresholdMs: thresholds.totalMs,
    budgetPercent,
    extraRequestsPercent: toTenths(Math.min(budgetPercent, (100 * hedged.length) / samples.length)),
  };
}
