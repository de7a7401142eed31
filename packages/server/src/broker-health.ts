import { formatAddress, type HostPort } from '@hedgerow/config';
import { type Cancel, type Clock, reasonOf } from '@hedgerow/runtime';

type Health =
  | Readonly<{ state: 'probing'; since: number; outcome: Promise<void> }>
  | Readonly<{ state: 'answered' | 'failed'; since: number }>;

/** A broker that answered so lately is not asked again. */
const FRESH_MS = 1000;
/** How long a probe has before the next broker is tried too. */
const HEAD_START_MS = 250;
/** For so long a broker that failed is tried last. */
const SUSPECT_MS = 10_000;

/** Finds a broker that answers. One that has stalled still accepts connections, so connecting proves nothing. */
export class BrokerHealth {
  readonly #health = new Map<string, Health>();

  constructor(
    private readonly probe: (address: HostPort) => Promise<unknown>,
    private readonly clock: Clock,
  ) {}

  /** The first to answer, trying them in order. A lone address is not probed, since there is no other. */
  answering(addresses: readonly HostPort[]): Promise<HostPort> {
    const [only] = addresses;
    if (only && addresses.length === 1) return Promise.resolve(only);
    for (const [key, { state, since }] of this.#health) {
      if (state !== 'probing' && this.clock.now() - since >= SUSPECT_MS) this.#health.delete(key);
    }
    const untried = addresses.toSorted((a, b) => Number(this.#isSuspect(a)) - Number(this.#isSuspect(b)));
    const failures: string[] = [];
    let cancelNext: Cancel | undefined;
    return new Promise((resolve, reject) => {
      const tryNext = (): void => {
        cancelNext?.();
        const address = untried.shift();
        if (!address) return;
        cancelNext = this.clock.after(HEAD_START_MS, tryNext);
        this.#check(address).then(
          () => {
            untried.length = 0;
            cancelNext?.();
            resolve(address);
          },
          (error: unknown) => {
            if (failures.push(reasonOf(error)) === addresses.length)
              reject(new Error([...new Set(failures)].join('; ')));
            tryNext();
          },
        );
      };
      tryNext();
    });
  }

  note(address: HostPort, state: 'answered' | 'failed'): void {
    this.#health.set(formatAddress(address), { state, since: this.clock.now() });
  }

  #isSuspect(address: HostPort): boolean {
    const health = this.#health.get(formatAddress(address));
    if (health?.state === 'probing') return this.clock.now() - health.since >= HEAD_START_MS;
    return health?.state === 'failed';
  }

  /** A crowd of new clients shares one probe. */
  #check(address: HostPort): Promise<void> {
    const key = formatAddress(address);
    const health = this.#health.get(key);
    if (health?.state === 'probing') return health.outcome;
    if (health?.state === 'answered' && this.clock.now() - health.since < FRESH_MS) return Promise.resolve();
    const outcome = this.probe(address).then(
      () => this.note(address, 'answered'),
      (error: unknown) => {
        this.note(address, 'failed');
        throw error;
      },
    );
    this.#health.set(key, { state: 'probing', since: this.clock.now(), outcome });
    return outcome;
  }
}
