import type { HostPort } from '@hedgerow/config';

/** What a client shows of the address that it dialled. `serverName` is TLS's SNI. */
export type Arrival = Readonly<{ port: number; serverName: string | null }>;

/** Starts listening on a port, or on any free one for 0, and gives its number. The port may be open already. */
export type Listen = (port: number) => Promise<number>;

/**
 * Gives each broker an address at the reader, called its entrance, and tells which one a client came to.
 * Readers with the same settings agree, so that a load balancer may pick any of them.
 */
export interface Addressing {
  /** Two brokers may want the same entrance. The directory then gives it to one. */
  entranceFor(nodeId: number): number;
  entranceOf(arrival: Arrival): number | 'bootstrap' | 'unknown';
  /** Makes a broker's entrance reachable, and gives the address to tell clients. */
  open(nodeId: number): Promise<HostPort>;
  /** The ports that brokers may come to need, besides the bootstrap port. */
  readonly possiblePorts: readonly number[];
}
