import { GIB, MIB, percentileOfSorted, sortedCopy, sum } from './stats.js';

/** What clients received. */
export type Intake = Readonly<{
  bytes: number;
  /** How many offsets were compared with the ones expected. A wrong one throws. */
  checkedOffsets: number;
  latenciesMs: readonly number[];
}>;

/** An intake, with what it cost. */
export type Measurement = Intake &
  Readonly<{
    seconds: number;
    gets: number;
    downloadedBytes: number;
    serverCpuSeconds: number;
    storeCpuSeconds: number;
    clientCpuSeconds: number;
    /** Of the whole machine. */
    idleCpuSeconds: number;
  }>;

export function mergeIntakes(parts: readonly Intake[]): Intake {
  return {
    bytes: sum(parts.map((part) => part.bytes)),
    checkedOffsets: sum(parts.map((part) => part.checkedOffsets)),
    latenciesMs: parts.flatMap((part) => part.latenciesMs),
  };
}

export function mergeMeasurements(parts: readonly Measurement[]): Measurement {
  const total = (key: Exclude<keyof Measurement, keyof Intake>): number =>
    sum(parts.map((part) => part[key]));
  return {
    ...mergeIntakes(parts),
    seconds: total('seconds'),
    gets: total('gets'),
    downloadedBytes: total('downloadedBytes'),
    serverCpuSeconds: total('serverCpuSeconds'),
    storeCpuSeconds: total('storeCpuSeconds'),
    clientCpuSeconds: total('clientCpuSeconds'),
    idleCpuSeconds: total('idleCpuSeconds'),
  };
}

/** A percentile with too few samples is NaN, and `null` in JSON. */
export type Summary = Readonly<{
  label: string;
  seconds: number;
  samples: number;
  p50: number;
  p90: number;
  p99: number;
  p999: number;
  mibPerSecond: number;
  gets: number;
  getsPerGib: number;
  downloadedPerDelivered: number;
  serverCpuSecondsPerGib: number;
  serverCores: number;
  storeCores: number;
  clientCores: number;
  idleCores: number;
}>;

export function summarize(label: string, measurement: Measurement): Summary {
  const { bytes, seconds, gets, serverCpuSeconds } = measurement;
  const sorted = sortedCopy(measurement.latenciesMs);
  const gib = bytes > 0 ? bytes / GIB : Number.NaN;
  return {
    label,
    seconds,
    samples: sorted.length,
    p50: percentileOfSorted(sorted, 50),
    p90: percentileOfSorted(sorted, 90),
    p99: percentileOfSorted(sorted, 99),
    p999: percentileOfSorted(sorted, 99.9),
    mibPerSecond: (gib * GIB) / MIB / seconds,
    gets,
    getsPerGib: gets / gib,
    downloadedPerDelivered: measurement.downloadedBytes / (gib * GIB),
    serverCpuSecondsPerGib: serverCpuSeconds / gib,
    serverCores: serverCpuSeconds / seconds,
    storeCores: measurement.storeCpuSeconds / seconds,
    clientCores: measurement.clientCpuSeconds / seconds,
    idleCores: measurement.idleCpuSeconds / seconds,
  };
}
