import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import { totalBytes, writeSlices } from '@hedgerow/protocol';
import { type Clock, inSteps, Turns } from '@hedgerow/runtime';
import type { Response } from './context.js';

/**
 * A large response goes out in steps, so that a socket's progress can be seen. With TLS they are small, so that the
 * client decrypts one while we encrypt the next.
 */
const STEP_BYTES = { fast: 1280 * 1024, slow: 256 * 1024, tls: 128 * 1024 };
/** Once a response has taken this long, its reader is slow, and is judged by smaller steps. */
const SLOW_AFTER_MS = 250;

/** Of all connections, since they share one event loop. */
const writes = new Turns();

/** Writes a connection's responses in the order of their requests, whenever each is ready. */
export class ReplyQueue {
  /** Resolves once all that was queued has been written or abandoned. It never rejects. */
  drained: Promise<void> = Promise.resolve();
  length = 0;
  /** When the step now being written began. */
  writingSince: number | null = null;

  constructor(
    private readonly socket: Socket,
    private readonly clock: Clock,
    private readonly onError: (error: unknown) => void,
  ) {}

  push(pending: Promise<Response | null>): void {
    // `allSettled`, or a failure would count as unhandled while it waits for its turn.
    const inTurn =
      this.length++ > 0 ? Promise.allSettled([this.drained, pending]).then(() => pending) : pending;
    this.drained = inTurn
      .then((response) => response && this.#write(response), this.onError)
      .then(() => void this.length--);
  }

  async #write({ slices, release }: Response): Promise<void> {
    const slowFrom = this.clock.now() + SLOW_AFTER_MS;
    const stepBytes = (): number =>
      STEP_BYTES[this.socket instanceof TLSSocket ? 'tls' : this.clock.now() < slowFrom ? 'fast' : 'slow'];
    const bytes = totalBytes(slices);
    try {
      for (const step of bytes > stepBytes() ? inSteps(slices, stepBytes) : [slices]) {
        this.writingSince = null;
        const turn = writes.waitFor(totalBytes(step), bytes);
        if (turn) await turn;
        this.writingSince = this.clock.now();
        await writeSlices(this.socket, step);
      }
    } catch {
      // The client has gone, which its connection notices by itself.
    } finally {
      this.writingSince = null;
      release?.();
    }
  }
}
