import type { PrincipalMapping } from './principal-mapping.js';

/** A name; `null` for the default user or client id; `undefined` where a rule does not depend on it. */
type Selector = string | null | undefined;

export type QuotaRule = Readonly<{ user?: Selector; clientId?: Selector; byteRate: number }>;

/** Clients with the same `group` share the rate. */
export type Quota = Readonly<{ byteRate: number; group: string }>;

/** The broker's `consumer_byte_rate` rules. */
export class QuotaTable {
  readonly #rates = new Map<Selector, Map<Selector, number>>();

  constructor(
    readonly rules: readonly QuotaRule[],
    readonly userOf: PrincipalMapping = (name) => name,
  ) {
    for (const { user, clientId, byteRate } of rules) {
      this.#rates.set(user, (this.#rates.get(user) ?? new Map()).set(clientId, byteRate));
    }
  }

  /** The first rule that fits, in Kafka's order (KIP-55): the user decides before the client id does. */
  quotaFor(user: string, clientId: string): Quota | null {
    for (const byUser of [user, null, undefined]) {
      const rates = this.#rates.get(byUser);
      if (!rates) continue;
      for (const byClient of [clientId, null, undefined]) {
        const byteRate = rates.get(byClient);
        if (byteRate === undefined) continue;
        const sharers = [byUser === undefined ? null : user, byClient === undefined ? null : clientId];
        return { byteRate, group: JSON.stringify(sharers) };
      }
    }
    return null;
  }
}
