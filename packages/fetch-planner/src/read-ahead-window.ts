import type { Clock } from '@hedgerow/runtime';

const MIB = 1024 * 1024;
/** The window is `gain` times what the consumer took in about this long, so a seek or a pause wastes little. */
const RECENT_MS = 300;
const GAIN = { lowest: 0.125, seeking: 1, initial: 2, highest: 4 };
/** From its first fetch on, a consumer that is far behind gets this many more fetches read ahead. */
const OPENING = { fetches: 8, mostBytes: 8 * MIB };
/** Clients ask for one fetch more than they use, so a consumer reads on only once it has passed this many. */
const FETCHES_THAT_PROVE = 3;
/** How far one consumer's conduct moves what is expected of the next. */
const LEARNING_RATE = 0.4;

/** The share of recent new consumers that read on, rather than leave or seek. All of a planner's windows share one. */
export type Expectation = { readsOn: number };

/** How many bytes to read ahead of one consumer. */
export class ReadAheadWindow {
  #recentBytes = 0;
  #advancedAt = 0;
  #gain = GAIN.initial;
  #fetchBytes = 0;
  /** What it has passed since it last jumped. */
  #runBytes = 0;
  #conduct: 'new' | 'reads_on' | 'seeks' = 'new';

  constructor(
    private readonly clock: Clock,
    private readonly expectation: Expectation,
  ) {}

  /** `fetchBytes` is what the consumer asks for at a time. The window includes its present fetch. */
  bytesFor(fetchBytes: number, trackCount: number): number {
    this.#fetchBytes = fetchBytes;
    // The rest of its group is about to list the same objects. Read now, each would come in many pieces.
    if (trackCount > 1 && this.#runBytes === 0 && this.#conduct === 'new') return 0;
    const isTrusted =
      this.#conduct === 'new' ? this.expectation.readsOn >= 0.5 : this.#conduct === 'reads_on';
    if (!isTrusted || this.#gain < GAIN.seeking)
      return this.#recentBytes * Math.min(GAIN.seeking, this.#gain);
    const openingBytes = fetchBytes + Math.min(OPENING.mostBytes, OPENING.fetches * fetchBytes);
    return Math.max(this.#recentBytes * this.#gain, openingBytes);
  }

  /** A fetch has had to wait for a read. */
  noteWait(): void {
    if (this.#recentBytes > 0) this.#gain = Math.min(GAIN.highest, this.#gain * 1.25);
  }

  /** `wasted`: some of the bytes had been read ahead, and evicted before they were needed. */
  noteAdvance(bytes: number, wasted: boolean): void {
    const now = this.clock.now();
    this.#recentBytes = this.#recentBytes * Math.exp((this.#advancedAt - now) / RECENT_MS) + bytes;
    this.#advancedAt = now;
    if (wasted) this.#gain = Math.max(GAIN.lowest, this.#gain / 2);
    this.#runBytes += bytes;
    if (this.#runBytes >= FETCHES_THAT_PROVE * this.#fetchBytes) this.#judge('reads_on');
  }

  /** The consumer has left behind spans that it had listed. */
  noteJump(): void {
    if (this.#runBytes < FETCHES_THAT_PROVE * this.#fetchBytes) {
      this.#judge('seeks');
      this.#recentBytes = 0;
    }
    this.#runBytes = 0;
  }

  #judge(conduct: 'reads_on' | 'seeks'): void {
    const { expectation } = this;
    if (this.#conduct === 'new')
      expectation.readsOn += LEARNING_RATE * (Number(conduct === 'reads_on') - expectation.readsOn);
    this.#conduct = conduct;
  }
}
