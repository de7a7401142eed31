import type { Socket } from 'node:net';
import { type BrokerSettings, type HostPort, usesSasl } from '@hedgerow/config';
import {
  type Api,
  ApiVersions,
  BrokerDialer,
  KafkaConnection,
  logIn,
  type RequestInputOf,
  type ResponseOf,
} from '@hedgerow/protocol';
import { type Clock, DeadlineError, reasonOf } from '@hedgerow/runtime';
import type { Authority, ClientIdentity } from './identity/authority.js';

/** A short connection of the reader's own. No client's request ever goes over it. */
export type BrokerVisit = Readonly<{
  versionsOf: (api: Api) => Readonly<{ minVersion: number; maxVersion: number }> | undefined;
  /** Does nothing where the listener asks for no login. */
  logIn: () => Promise<void>;
  ask: <A extends Api>(api: A, version: number, body: RequestInputOf<A>) => Promise<ResponseOf<A>>;
}>;

const TIMEOUT_MS = 5000;
const CERTIFICATE_ALERT = /alert (certificate required|bad certificate|certificate unknown|unknown ca)/;

/** How the reader reaches brokers: for a client, or to ask something itself. */
export class BrokerAccess {
  readonly #dialer: BrokerDialer;
  #authority: Authority | null = null;

  constructor(
    public settings: BrokerSettings,
    private readonly clock: Clock,
  ) {
    this.#dialer = new BrokerDialer(settings, clock);
  }

  /** Call it once, before any other method. Only a reader with identities loads the X.509 library. */
  async load(): Promise<this> {
    if (!this.settings.identity) return this;
    const { Authority } = await import('./identity/authority.js');
    this.#authority = new Authority(this.settings, this.clock);
    return this;
  }

  /** `null` unless clients' certificates are their identities. */
  get authority(): Authority | null {
    return this.#authority;
  }

  /** Whether the reader can ask for more than ApiVersions. */
  get canAsk(): boolean {
    return !usesSasl(this.settings.protocol) || Boolean(this.settings.quota?.sasl);
  }

  reconfigure(settings: BrokerSettings): void {
    this.#authority?.reconfigure(settings);
    this.#dialer.reconfigure(settings);
    this.settings = settings;
  }

  /** A socket for one client. */
  async dial(address: HostPort, identity: ClientIdentity | null): Promise<Socket> {
    return this.#dialer.dial([address], identity?.credentials());
  }

  /** Rejects unless the broker answers ApiVersions. */
  async visit<T>(addresses: readonly HostPort[], use: (broker: BrokerVisit) => Promise<T>): Promise<T> {
    const socket = await this.#dialer
      .dial(addresses, this.#authority?.ownCredentials())
      .catch((error: unknown) => this.#explain(error, ''));
    const connection = new KafkaConnection(socket, { clock: this.clock });
    const ask: BrokerVisit['ask'] = async (api, version, body) =>
      (await connection.request(api, version, body, TIMEOUT_MS).catch((error) => this.#explain(error))).body;
    const sasl = this.settings.quota?.sasl;
    try {
      const { apiKeys } = await ask(ApiVersions, 0, {});
      return await use({
        versionsOf: ({ key }) => apiKeys.find(({ apiKey }) => apiKey === key),
        logIn: async () => {
          if (!sasl) return;
          await logIn(connection, sasl, TIMEOUT_MS).catch((error: unknown) => {
            throw new LoginError(`The login in reader.quota.sasl.* failed: ${reasonOf(error)}`);
          });
        },
        ask,
      });
    } finally {
      connection.destroy();
    }
  }

  /** Under TLS 1.3 a refused certificate shows only at the first request. */
  #explain(
    error: unknown,
    hint = "Does reader.broker.security.protocol match the broker's listener?",
  ): never {
    const reason = reasonOf(error);
    if (CERTIFICATE_ALERT.test(reason)) {
      const { cert } = this.settings.tls?.material ?? {};
      const shown = this.#authority ? 'reader.identity.ca.*' : cert && 'reader.broker.ssl.keystore.*';
      throw new Error(
        shown
          ? `The broker does not trust the client certificate from ${shown}`
          : 'The broker requires a client certificate, and the reader has none to show',
      );
    }
    const stalled = error instanceof DeadlineError ? 'It may be stalled. ' : '';
    throw new Error(hint ? `${reason}. ${stalled}${hint}` : reason);
  }
}

/** The broker answers, but not to the reader's own login. */
export class LoginError extends Error {}
