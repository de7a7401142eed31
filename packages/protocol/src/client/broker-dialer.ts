import { once } from 'node:events';
import { connect, type OnReadOpts, type Socket } from 'node:net';
import { connect as connectTls, createSecureContext, type SecureContext } from 'node:tls';
import {
  type BrokerSettings,
  type ClientTls,
  formatAddress,
  type HostPort,
  tlsConnectOptions,
} from '@hedgerow/config';
import { type Clock, reasonOf, withDeadline } from '@hedgerow/runtime';
import { FrameReader } from '../net/frames.js';

const CONNECT_TIMEOUT_MS = 5000;

/** Opens sockets to brokers, with the configured TLS. Only a `KafkaConnection` can read one. */
export class BrokerDialer {
  /** The context is made once: that costs more than a connection does. */
  #tls: (ClientTls & Readonly<{ secureContext: SecureContext }>) | null = null;

  constructor(
    settings: Pick<BrokerSettings, 'tls'>,
    private readonly clock: Clock,
  ) {
    this.reconfigure(settings);
  }

  reconfigure({ tls }: Pick<BrokerSettings, 'tls'>): void {
    this.#tls = tls && { ...tls, secureContext: createSecureContext(tls.material) };
  }

  /** The first of the addresses that accepts a connection. `identity` replaces the configured certificates. */
  async dial(addresses: readonly HostPort[], identity?: SecureContext): Promise<Socket> {
    const failures: string[] = [];
    for (const address of addresses) {
      const { host, port } = address;
      const socket = FrameReader.dial((onread) => this.#open({ host, port, onread }, identity));
      try {
        const connected = this.#tls ? 'secureConnect' : 'connect';
        await withDeadline(this.clock, CONNECT_TIMEOUT_MS, 'Connecting', () => once(socket, connected));
        return socket.setNoDelay(true).setKeepAlive(true, 60_000);
      } catch (error) {
        socket.destroy();
        failures.push(`${formatAddress(address)} (${reasonOf(error)})`);
      }
    }
    throw new Error(`Could not reach the broker at ${failures.join(', ')}`);
  }

  #open(options: HostPort & Readonly<{ onread: OnReadOpts }>, identity?: SecureContext): Socket {
    if (!this.#tls) return connect(options);
    return connectTls({
      ...tlsConnectOptions(this.#tls, options.host),
      secureContext: identity ?? this.#tls.secureContext,
      ...options,
    });
  }
}
