/** Offset N of every labelled log has the time `FIRST_TIME_MS + N`. */
export const FIRST_TIME_MS = Date.now() - 600_000;

export type LabelledRecord = Readonly<{ partition: number; key: string; value: string; timestamp: string }>;

export function range(from: number, to: number): number[] {
  return Array.from({ length: to - from }, (_, index) => from + index);
}

/** Values that say where each belongs, and who wrote it. */
export function labels(source: string, topic: string, from: number, to: number, partition = 0): string[] {
  return range(from, to).map((offset) => `${topic}/${partition}/${offset} from ${source}`);
}

export function labelledRecords(
  source: string,
  topic: string,
  from: number,
  to: number,
  partition = 0,
): LabelledRecord[] {
  return labels(source, topic, from, to, partition).map((value, index) => ({
    partition,
    key: `key-${from + index}`,
    value,
    timestamp: String(FIRST_TIME_MS + from + index),
  }));
}
