import { defaultPlannerSettings } from '@hedgerow/config';
import { MemoryBudget } from '@hedgerow/runtime';
import { ManualClock, ManualStore, RecordingTelemetry, settle } from '@hedgerow/testkit/fakes';
import { FetchPlanner } from '../fetch-planner.js';

export const KIB = 1024;
export const MIB = 1024 * KIB;
export const NEVER = new AbortController().signal;

export const fixed = (firstByteMs, totalMs) => ({
  hedge: { fixed: { firstByteMs, totalMs }, budgetPercent: 100 },
});
export const unhedged = fixed(0, 0);

export function rig({ hot = {}, cold = {}, memoryBytes = 64 * MIB, sharedTier = null, ...rest } = {}) {
  const clock = new ManualClock();
  const store = new ManualStore();
  const telemetry = new RecordingTelemetry();
  const memory = new MemoryBudget(memoryBytes);
  const settings = {
    ...defaultPlannerSettings,
    retryBudgetPercent: 0,
    hedge: { fixed: null, budgetPercent: 5 },
    ...rest,
    hot: { ...defaultPlannerSettings.hot, ...hot },
    cold: { ...defaultPlannerSettings.cold, ...cold },
  };
  const sources = { hot: store, cold: store };
  const planner = new FetchPlanner({
    settings,
    sources,
    memory,
    sharedTier,
    telemetry,
    clock,
    random: () => 0.5,
  });

  const span = (path, objectKey, byteOffset = 0, byteSize = 100, objectSize = byteOffset + byteSize) => ({
    objectKey,
    objectSize,
    byteOffset,
    byteSize,
    committedAtMs: clock.epochMs() - (path === 'cold' ? 3_600_000 : 0),
  });

  /** Starts a read of one span, and gives a view of how it is going. */
  const read = async (wanted, consumer = planner.openConsumer()) => {
    const lease = await consumer.read([wanted], NEVER);
    await settle();
    return {
      lease,
      get bytes() {
        return bytesOf(lease, wanted);
      },
      get error() {
        return lease.holding(wanted).error;
      },
    };
  };

  const hedges = (labels) => telemetry.sum('hedgerow.hedges', labels);
  return { clock, store, telemetry, memory, planner, settings, span, read, hedges };
}

export function bytesOf(lease, span) {
  const held = lease.holding(span);
  if (!held?.has(span)) return null;
  const start = span.byteOffset - held.range.start;
  return held.buffer.subarray(start, start + span.byteSize);
}
