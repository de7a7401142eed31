import type { HostPort, ListenerSettings } from '@hedgerow/config';
import { type Clock, type Logger, reasonOf, throttled } from '@hedgerow/runtime';

export type BrokerNode = HostPort & Readonly<{ nodeId: number }>;

type DirectoryOptions = Readonly<{
  listener: ListenerSettings;
  bootstrapServers: readonly HostPort[];
  /** Starts listening on a port. It may be called again for a port that is open. */
  listen: (port: number) => Promise<void>;
  /** The broker that a port stands for has become known. */
  onResolved: (port: number) => void;
  clock: Clock;
  logger: Logger;
}>;

const DEFAULT_PORTS = 32;

/** Which of our ports stands for which broker. Every reader with the same settings gives the same answer. */
export class BrokerDirectory {
  readonly #nodesByPort = new Map<number, BrokerNode>();
  /** Ports whose broker did not answer at its last known address. */
  readonly #doubted = new Set<number>();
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

  /** Every port that a broker could get. */
  get possiblePorts(): number[] {
    const { bind, brokerPorts } = this.options.listener;
    return [
      ...Array.from({ length: DEFAULT_PORTS }, (_, index) => bind.port + 1 + index),
      ...brokerPorts.values(),
    ];
  }

  /** Resolves once each broker's port is open, so that a client is never told of one that is not. */
  async learn(nodes: readonly BrokerNode[], scope: 'all' | 'some'): Promise<void> {
    for (const { nodeId, host, port: brokerPort } of nodes.toSorted((a, b) => a.nodeId - b.nodeId)) {
      if (nodeId < 0 || !host) continue;
      const port = this.#portFor(nodeId);
      try {
        if (!this.#nodesByPort.has(port)) await this.options.listen(port);
        const holder = this.#nodesByPort.get(port);
        const hasLeft = scope === 'all' && !nodes.some((node) => node.nodeId === holder?.nodeId);
        if (holder && holder.nodeId !== nodeId && !hasLeft) {
          throw new Error(`Port ${port} stands for broker ${holder.nodeId}`);
        }
        this.#nodesByPort.set(port, { nodeId, host, port: brokerPort });
        if (this.#doubted.delete(port) || !holder) this.options.onResolved(port);
      } catch (error) {
        this.#reportUnmapped({ nodeId, reason: reasonOf(error) });
      }
    }
  }

  /** What to tell clients in place of a broker's address, or `null` if it has no port here. */
  advertised(nodeId: number): HostPort | null {
    const { bind, advertised, brokerPorts } = this.options.listener;
    const port = this.#portFor(nodeId);
    if (this.#nodesByPort.get(port)?.nodeId !== nodeId) return null;
    return {
      host: advertised.host,
      port: brokerPorts.has(nodeId) ? port : port - bind.port + advertised.port,
    };
  }

  /** The broker that a port stands for, if that is known. */
  brokerAt(port: number): HostPort | null {
    return this.#doubted.has(port) ? null : (this.#nodesByPort.get(port) ?? null);
  }

  /** The broker may have moved: until it is seen again, its port leads to any broker, who will say where. */
  doubt(port: number): void {
    this.#doubted.add(port);
  }

  /** Addresses to try when any broker will do. */
  anyBroker(): HostPort[] {
    const { bootstrapServers } = this.options;
    const first = this.#bootstrapTurn++ % bootstrapServers.length;
    const known = [...this.#nodesByPort.values()].filter(
      (node) => !bootstrapServers.some(({ host, port }) => host === node.host && port === node.port),
    );
    return [...bootstrapServers.slice(first), ...bootstrapServers.slice(0, first), ...known];
  }

  #portFor(nodeId: number): number {
    const { bind, brokerPorts } = this.options.listener;
    return brokerPorts.get(nodeId) ?? bind.port + 1 + (nodeId % DEFAULT_PORTS);
  }
}
