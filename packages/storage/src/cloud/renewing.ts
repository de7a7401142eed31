import { type Clock, withDeadline } from '@hedgerow/runtime';

/** Reads share one request for credentials and can't cancel it, so it needs a deadline of its own. */
export const CREDENTIALS_TIMEOUT_MS = 10_000;
/** Between early renewals, so that a source that fails or repeats itself is not asked at every read. */
const RENEWAL_PAUSE_MS = 5000;

/** Times are milliseconds since 1970. */
export type Expiring<Value> = Readonly<{ value: Value; renewAtMs: number; expiresAtMs: number }>;

/** Keeps credentials, and renews them on use in the background, so that a caller waits only when none are valid. */
export function renewing<Value>(
  clock: Clock,
  obtain: (deadline: AbortSignal) => Promise<Expiring<Value>>,
  explain: (error: unknown) => Error,
): () => Promise<Value> {
  let current: Expiring<Value> | undefined;
  let renewal: Promise<Value> | undefined;
  let askedAt = Number.NEGATIVE_INFINITY;

  async function renew(): Promise<Value> {
    askedAt = clock.now();
    try {
      current = await withDeadline(clock, CREDENTIALS_TIMEOUT_MS, 'Getting credentials', obtain);
      return current.value;
    } catch (error) {
      throw explain(error);
    } finally {
      renewal = undefined;
    }
  }

  return async () => {
    const nowMs = clock.epochMs();
    if (!current || nowMs >= current.expiresAtMs) {
      renewal ??= renew();
      return renewal;
    }
    if (nowMs >= current.renewAtMs && !renewal && clock.now() - askedAt >= RENEWAL_PAUSE_MS) {
      renewal = renew();
      renewal.catch(() => {}); // It will be reported if it lasts until the expiry.
    }
    return current.value;
  };
}
