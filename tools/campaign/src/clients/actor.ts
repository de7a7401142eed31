import { setTimeout as sleep } from 'node:timers/promises';
import { reasonOf } from '@hedgerow/runtime';
import type { Checker } from '../checker.js';

export type Stage = Readonly<{
  seed: number;
  /** A reader's bootstrap port. Where there are several readers, each call gives the next one's. */
  nextPort: () => number;
  checker: Checker;
  /** Multiplies the clients' pauses. */
  slowdown: number;
  /** Adds to the clients' log. */
  note: (line: string) => void;
}>;

const RETRY_PAUSE_MS = 100;

/** A client that repeats one step until it is stopped. Under faults a step often fails, which is only noted. */
export class Actor {
  failures = 0;
  readonly #stopping = new AbortController();
  readonly #running: Promise<void>;

  constructor(
    name: string,
    { note }: Stage,
    step: (stop: AbortSignal) => Promise<void>,
    close?: () => unknown,
  ) {
    const { signal } = this.#stopping;
    this.#running = (async () => {
      while (!signal.aborted) {
        await step(signal).catch((error: unknown) => {
          this.failures++;
          note(`${name}: ${reasonOf(error)}`);
          return sleep(RETRY_PAUSE_MS);
        });
      }
      await close?.();
    })();
  }

  stop(): Promise<void> {
    this.#stopping.abort();
    return this.#running;
  }
}
