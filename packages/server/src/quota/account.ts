export type Usage = Readonly<{ topic: string; bytes?: number; gets?: number; throttledMs?: number }>;

/** One client's quota at one broker, and its line in the metrics. */
export interface Account {
  /** Bytes a second. `Infinity` without a quota. */
  readonly byteRate: number;
  /** The throttle time to answer with (KIP-219). While it is above 0, no served records may be sent. */
  throttleMs(): number;
  /** What may be sent now. A first batch may exceed it, and the excess is paid for in time. */
  maxBytes(): number;
  /** Counts a response's record bytes, and gives the throttle time for that response. */
  charge(bytes: number): number;
  record(usage: Usage): void;
}

export const UNMETERED: Account = {
  byteRate: Infinity,
  throttleMs: () => 0,
  maxBytes: () => Infinity,
  charge: () => 0,
  record: () => {},
};
