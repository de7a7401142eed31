import { cpuPerGib, downloadedPerDelivered, latency, mean, rate, speed } from '../figures.js';
import type { Measurement } from '../measurement.js';
import { sum } from '../stats.js';

/** All that was measured of one contender, by column, to explain a scenario's rows. */
export type Summary = Readonly<{ label: string; columns: Readonly<Record<string, number>> }>;

export function summarize(label: string, turns: readonly Measurement[]): Summary {
  const cores = (cpuSeconds: (turn: Measurement) => number): number =>
    rate(turns, '', cpuSeconds, (turn) => turn.seconds).value;
  const columns = {
    Seconds: sum(turns.map((turn) => turn.seconds)),
    Samples: sum(turns.map((turn) => turn.latenciesMs.length)),
    'p50 ms': latency(turns, 50).value,
    'p99 ms': latency(turns, 99).value,
    'Worst ms': latency(turns, 100).value,
    'MiB/s': speed(turns).value,
    GETs: sum(turns.map((turn) => turn.gets)),
    'Downloaded per delivered': downloadedPerDelivered(turns).value,
    'CPU s/GiB': cpuPerGib(turns).value,
    'Cores: server': cores((turn) => turn.serverCpuSeconds),
    broker: cores((turn) => turn.brokerCpuSeconds),
    store: cores((turn) => turn.storeCpuSeconds),
    idle: mean(
      turns.map((turn) => turn.idleCores),
      '',
    ).value,
  };
  const telling = Object.entries(columns).filter(([, value]) => Number.isFinite(value) && value !== 0);
  return { label, columns: Object.fromEntries(telling) };
}
