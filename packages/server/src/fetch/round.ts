import type { Fetch, ResponseOf } from '@hedgerow/protocol';
import type { FetchResult } from '@hedgerow/reader';
import { type BrokerShare, failedToRead, fetchFromBroker } from './from-broker.js';
import { fetchFromReader, type ReaderLimits } from './from-reader.js';
import { assignSlots, type FetchCall, isServed, type PlacedSlot, type Slot } from './slots.js';

/**
 * A broker takes one request at a time on a connection, so a long poll there would block all else. A mixed fetch
 * asks it without waiting, waits this long on the reader's side, and goes round again.
 */
const MIXED_WAIT_MS = 30;
/** One forwarded response takes at most this share of the memory budget. */
const FORWARDED_SHARE = 1 / 8;

/** One try at a fetch: each side asked once. */
export class Round {
  slots: readonly Slot[] = [];
  #broker: BrokerShare | null = null;
  #reader: FetchResult | null = null;
  /** Whether a partition passed from the reader to the broker, which has not been asked about it yet. */
  handedOver = false;

  constructor(private readonly call: FetchCall) {}

  get brokerResponse(): ResponseOf<typeof Fetch> | undefined {
    return this.#broker?.response;
  }

  get forwardedBytes(): number {
    return this.#broker?.bytes ?? 0;
  }

  get bytes(): number {
    return this.forwardedBytes + (this.#reader?.bytes ?? 0);
  }

  get hasNews(): boolean {
    return this.bytes > 0 || (this.#broker?.hasNews ?? false);
  }

  /** Then it has waited its full time there, or was refused at once and would spin without a pause. */
  get askedOnlyBroker(): boolean {
    return this.#reader === null;
  }

  async run(deadline: number): Promise<void> {
    const { call } = this;
    const { request, client } = call;
    const { clock, memory } = client.server;
    this.slots = await assignSlots(call);
    const served = this.slots.filter(isServed);
    const forwarded = this.slots.filter((slot) => !isServed(slot));
    const maxWaitMs = Math.max(0, Math.ceil(deadline - clock.now()));
    const minBytes = Math.max(1, request.minBytes);
    const brokerMaxBytes = Math.floor(Math.min(request.maxBytes, memory.limitBytes * FORWARDED_SHARE));

    if (forwarded.length === 0) {
      this.#reader = await fetchFromReader(call, served, { maxWaitMs, minBytes, maxBytes: request.maxBytes });
    } else if (served.length === 0) {
      // We know that records exist where a read has failed, so there is nothing to wait for.
      this.#broker = await fetchFromBroker(
        call,
        forwarded,
        forwarded.some(failedToRead) ? 0 : maxWaitMs,
        brokerMaxBytes,
      );
    } else {
      await this.#runMixed(served, forwarded, { maxWaitMs, minBytes, maxBytes: brokerMaxBytes });
    }
    this.handedOver = served.some((slot) => !isServed(slot));
  }

  async #runMixed(
    served: readonly PlacedSlot[],
    forwarded: readonly Slot[],
    limits: ReaderLimits,
  ): Promise<void> {
    const { call } = this;
    const { request } = call;
    this.#broker = await fetchFromBroker(
      call,
      forwarded,
      0,
      Math.min(limits.maxBytes, Math.ceil(request.maxBytes / 2)),
    );
    this.#reader = await fetchFromReader(call, served, {
      maxWaitMs: Math.min(limits.maxWaitMs, MIXED_WAIT_MS),
      withinMs: MIXED_WAIT_MS,
      minBytes: this.#broker.hasNews ? 0 : limits.minBytes,
      maxBytes: Math.max(0, request.maxBytes - this.#broker.bytes),
    });
    if (this.#reader.bytes === 0) return;
    // Each side may send one batch past its limit, but a response may hold only one such.
    if (this.#broker.bytes > 0 && this.bytes > request.maxBytes) {
      // By lot: taking turns can fall into step with the partitions' own turns, and always drop the same one.
      for (const slot of Math.random() < 0.5 ? served : forwarded) {
        slot.response &&= { ...slot.response, records: [], abortedTransactions: null };
      }
    }
  }

  release(): void {
    this.#broker?.release();
    this.#reader?.release();
  }
}
