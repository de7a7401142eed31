import type { ServerResponse } from 'node:http';
import { positionIn } from './damage.js';
import type { Fault } from './faults.js';
import type { Reply } from './origin.js';
import type { Timing } from './profiles.js';

/** A paced body goes out in slices this long: few timers, yet far shorter than any stall. */
const SLICE_MS = 6;
const FIRST_SLICE_BYTES = 16 * 1024;
const MAX_SLICE_BYTES = 4 * 2 ** 20;

/** Sends one reply on its schedule. Every step is due at an absolute time, so late timers do not add up. */
export class Delivery {
  sentBytes = 0;
  /** Whether a fault, and not the client, ended the connection. */
  cut = false;
  private dueMs = performance.now();
  private interrupt: (() => void) | undefined;

  constructor(
    private readonly response: ServerResponse,
    private readonly timing: Timing,
    private readonly fault: Fault | undefined,
    private readonly onSent: (bytes: number) => void,
  ) {
    response.once('close', () => this.interrupt?.());
  }

  /** `uploadedBytes` takes its time at the same pace as a download. */
  async send({ status, headers, body }: Reply, uploadedBytes: number): Promise<void> {
    const { response, timing, fault } = this;
    const stallMs = fault?.kind === 'stall' ? (fault.ms ?? Infinity) : 0;
    await this.advance(timing.firstByteMs + stallMs + uploadedBytes / timing.bytesPerMs);
    if (response.destroyed) return;
    if (fault?.kind === 'reset' && fault.at === undefined) return this.hangUp();
    // A slow origin delays the body; it must not make it faster.
    this.dueMs = Math.max(this.dueMs, performance.now() - 1);
    response.writeHead(status, headers);

    if (fault?.kind === 'reset' || (fault?.kind === 'short-body' && !fault.declared)) {
      await this.sendUpTo(body, positionIn(body, fault.at));
      return this.hangUp();
    }
    const stall = fault?.kind === 'stall-body' ? fault : timing.midBodyStall;
    if (stall) {
      await this.sendUpTo(body, positionIn(body, stall.at));
      await this.advance(stall.ms ?? Infinity);
    }
    await this.sendUpTo(body, body.length);
    response.end();
  }

  private async sendUpTo(body: Buffer, end: number): Promise<void> {
    const { response, timing } = this;
    const sliceBytes = Math.min(Math.ceil(timing.bytesPerMs * SLICE_MS), MAX_SLICE_BYTES);
    if (end === 0) response.flushHeaders();
    while (this.sentBytes < end && !response.destroyed) {
      const isFirst = this.sentBytes === 0;
      const length = Math.min(end - this.sentBytes, sliceBytes, isFirst ? FIRST_SLICE_BYTES : Infinity);
      // A slice leaves when its last byte is due, except the first, which carries the first byte.
      if (isFirst) this.dueMs += length / timing.bytesPerMs;
      else await this.advance(length / timing.bytesPerMs);
      if (response.destroyed) return;
      const slice = body.subarray(this.sentBytes, this.sentBytes + length);
      this.sentBytes += length;
      this.onSent(length);
      await new Promise<void>((resolve) => {
        this.interrupt = resolve;
        response.write(slice, () => resolve());
      });
    }
  }

  private async advance(delayMs: number): Promise<void> {
    this.dueMs += delayMs;
    const waitMs = Math.round(this.dueMs - performance.now());
    if (waitMs <= 0 || this.response.destroyed) return;
    await new Promise<void>((resolve) => {
      const timer = waitMs === Infinity ? undefined : setTimeout(resolve, waitMs);
      this.interrupt = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  private hangUp(): void {
    const { socket } = this.response;
    if (!socket || socket.destroyed) return;
    this.cut = true;
    if (this.fault?.kind === 'reset') socket.resetAndDestroy();
    else socket.destroySoon();
  }
}
