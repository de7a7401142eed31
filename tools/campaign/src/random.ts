import { createHash } from 'node:crypto';
import { seededRandom } from '@hedgerow/testkit/slow-store';

/** Each actor draws from a stream of its own, so that timing does not change what the others draw. */
export class Random {
  /** From 0 up to, and without, 1. */
  readonly share: () => number;

  constructor(seed: number, stream: string) {
    this.share = seededRandom(createHash('sha1').update(`${seed}/${stream}`).digest().readInt32BE());
  }

  /** A whole number; both ends are included. */
  between(least: number, most: number): number {
    return least + Math.floor(this.share() * (most - least + 1));
  }

  pick<T>(choices: readonly T[]): T {
    const choice = choices[this.between(0, choices.length - 1)];
    if (choice === undefined) throw new Error('There is nothing to pick from.');
    return choice;
  }

  bytes(length: number): Buffer {
    return createHash('shake128', { outputLength: length }).update(String(this.share())).digest();
  }
}
