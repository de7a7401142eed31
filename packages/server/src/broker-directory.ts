import { formatAddress, type HostPort } from '@hedgerow/config';
import { type Clock, type Logger, reasonOf, throttled } from '@hedgerow/runtime';
import type { Addressing } from './addressing/addressing.js';

export type BrokerNode = HostPort & Readonly<{ nodeId: number }>;

type DirectoryOptions = Readonly<{
  addressing: Addressing;
  bootstrapServers: readonly HostPort[];
  /** The broker behind an entrance has become known. */
  onResolved: (entrance: number) => void;
  clock: Clock;
  logger: Logger;
}>;

/** `doubted`: the broker did not answer at its last known address. */
type Holder = Readonly<{ node: BrokerNode; advertised: HostPort; doubted: boolean }>;

/** Which broker is behind each entrance. */
export class BrokerDirectory {
  readonly #holders = new Map<number, Holder>();
  readonly #reportUnmapped: (fields: Record<string, unknown>) => void;
  #bootstrapTurn = 0;

  constructor(private readonly options: DirectoryOptions) {
    this.#reportUnmapped = throttled(options.clock, (fields) =>
      options.logger.error(
        fields,
        'A broker has no port here, so clients cannot reach it. Set reader.broker.ports',
      ),
    );
  }

  /** Resolves once each broker's entrance is open, so that a client is never told of one that is not. */
  async learn(nodes: readonly BrokerNode[], scope: 'all' | 'some'): Promise<void> {
    const { addressing, onResolved } = this.options;
    for (const { nodeId, host, port } of nodes.toSorted((a, b) => a.nodeId - b.nodeId)) {
      if (nodeId < 0 || !host) continue;
      const entrance = addressing.entranceFor(nodeId);
      try {
        const advertised = this.#holders.get(entrance)?.advertised ?? (await addressing.open(nodeId));
        const holder = this.#holders.get(entrance);
        const heldBy = holder?.node.nodeId ?? nodeId;
        if (heldBy !== nodeId && (scope === 'some' || nodes.some((node) => node.nodeId === heldBy))) {
          throw new Error(`Port ${entrance} stands for broker ${heldBy}`);
        }
        this.#holders.set(entrance, { node: { nodeId, host, port }, advertised, doubted: false });
        if (!holder || holder.doubted) onResolved(entrance);
      } catch (error) {
        this.#reportUnmapped({ nodeId, reason: reasonOf(error) });
      }
    }
  }

  /** What to tell clients in place of a broker's address, or `null` if it has no entrance here. */
  advertised(nodeId: number): HostPort | null {
    const holder = this.#holders.get(this.options.addressing.entranceFor(nodeId));
    return holder?.node.nodeId === nodeId ? holder.advertised : null;
  }

  brokerAt(entrance: number): HostPort | 'doubted' | 'unknown' {
    const holder = this.#holders.get(entrance);
    if (!holder) return 'unknown';
    return holder.doubted ? 'doubted' : holder.node;
  }

  /** The broker may have moved: until it is seen again, its entrance leads to any broker, who will say where. */
  doubt(entrance: number): void {
    const holder = this.#holders.get(entrance);
    if (holder) this.#holders.set(entrance, { ...holder, doubted: true });
  }

  /** Addresses to try when any broker will do: the file's in turn, then those learned since. */
  anyBroker(): HostPort[] {
    const { bootstrapServers } = this.options;
    const first = this.#bootstrapTurn++ % bootstrapServers.length;
    const learned = [...this.#holders.values()].map(({ node }) => node);
    const all = [...bootstrapServers.slice(first), ...bootstrapServers.slice(0, first), ...learned];
    return [...new Map(all.map((address) => [formatAddress(address), address])).values()];
  }
}
