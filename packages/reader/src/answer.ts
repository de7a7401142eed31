import type { Fetch, ResponseInputOf, ResponseOf } from '@hedgerow/protocol';
import type { PartitionStream } from './partition-stream.js';

type PartitionResponse = ResponseInputOf<typeof Fetch>['responses'][number]['partitions'][number];

/** What one partition gets: records, an error or a redirection. */
export type Delivery = Omit<PartitionResponse, 'partitionIndex' | 'records'> &
  Readonly<{ records: readonly Buffer[]; servedBytes?: number }>;

/** What a fetch has collected. The records are views of memory that is held until `release`. */
export class Answer {
  readonly deliveries = new Map<PartitionStream, Delivery>();
  /** The broker's response, if it had a part in this one. */
  fromBroker: ResponseOf<typeof Fetch> | null = null;
  servedBytes = 0;
  forwardedBytes = 0;
  /** The store has records that the client's quota has no room for. */
  isThrottled = false;
  readonly #releases: (() => void)[] = [];

  get bytes(): number {
    return this.servedBytes + this.forwardedBytes;
  }

  hold(release: () => void): void {
    this.#releases.push(release);
  }

  release(): void {
    for (const release of this.#releases.splice(0)) release();
  }
}
