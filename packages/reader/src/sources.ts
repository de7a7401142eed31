import type { BrokerSource } from './broker-source.js';
import type { Locator } from './locator.js';
import type { SessionGrants } from './session-grants.js';
import type { StoreSource } from './store-source.js';

/** What moves one session's streams on. A session of the library has no grants and no broker. */
export type Sources = Readonly<{
  grants: SessionGrants | null;
  locator: Locator;
  store: StoreSource;
  broker: BrokerSource | null;
}>;
