import type { BrokerPort } from '@hedgerow/reader';
import type { Authorizer } from './authorizer.js';
import type { ClientSession } from './fetch/client-session.js';
import type { Pace } from './fetch/pace.js';
import type { Account } from './quota/account.js';
import type { SaslRelay } from './sasl-relay.js';
import type { SharedContext } from './shared-context.js';
import type { Upstream } from './upstream.js';

/** What a handler has to work with, for one client connection. */
export type Client = Readonly<{
  server: SharedContext;
  upstream: Upstream;
  authorizer: Authorizer;
  sasl: SaslRelay;
  port: BrokerPort;
  session: ClientSession;
  pace: Pace;
  accountFor: (saslUser: string | null, clientId: string | null) => Account;
  /** Aborts when long polls should end: the client has gone, or the server is draining. */
  stop: AbortSignal;
}>;

/** Slices for one write, length prefix included. `release` frees their memory once they are written. */
export type Response = Readonly<{ slices: readonly Buffer[]; release?: () => void }>;
