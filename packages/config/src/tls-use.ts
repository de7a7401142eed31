import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import type { BrokerSettings, ClientTls, TlsMaterial } from './settings.js';

/** For `tls.connect`, to a server whose certificate should name `host`. */
export function tlsConnectOptions({ material, verifyHostname }: ClientTls, host: string): ConnectionOptions {
  return {
    ...material,
    ...(!isIP(host) && { servername: host }),
    ...(!verifyHostname && { checkServerIdentity: (): undefined => undefined }),
  };
}

/**
 * The TLS settings to use after a reload. Certificates are vetted together with the rules for their use, and those
 * take a restart, so a file that changes the rules changes neither.
 */
export function renewedTls<Tls extends Readonly<{ material: TlsMaterial }>>(
  inUse: Tls | null,
  next: Tls | null | undefined,
): Tls | null {
  return inUse && next && isDeepStrictEqual({ ...inUse, material: next.material }, next) ? next : inUse;
}

/** A certificate that is harmless over SASL_SSL would be every client's identity over SSL. */
export function renewedBrokerTls(inUse?: BrokerSettings, next?: BrokerSettings): ClientTls | null {
  return renewedTls(inUse?.tls ?? null, next?.protocol === inUse?.protocol ? next?.tls : null);
}

/** What a reload changes of the reader's way to its broker. Turning identities on or off takes a restart. */
export function renewedBroker(inUse: BrokerSettings, next?: BrokerSettings): BrokerSettings {
  if (next?.protocol !== inUse.protocol) return inUse;
  if (Boolean(inUse.identity) !== Boolean(next.identity)) {
    throw new Error('Turning reader.identity.* on or off takes a restart');
  }
  return { ...inUse, tls: renewedBrokerTls(inUse, next), identity: next.identity, quota: next.quota };
}
