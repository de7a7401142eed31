import { type ListenerSettings, PORTS_FOR_BROKERS } from '@hedgerow/config';
import type { Addressing, Listen } from './addressing.js';

/** Each broker has a port. Behind NAT, all are shifted as the bootstrap port is. */
export function byPort({ bind, advertised, brokerPorts }: ListenerSettings, listen: Listen): Addressing {
  const usualPort = (nodeId: number): number => bind.port + 1 + (nodeId % PORTS_FOR_BROKERS);
  const portFor = (nodeId: number): number => brokerPorts.get(nodeId) ?? usualPort(nodeId);
  return {
    entranceFor: portFor,
    entranceOf: ({ port }) => (port === bind.port ? 'bootstrap' : port),
    open: async (nodeId) => ({
      host: advertised.host,
      port: (await listen(portFor(nodeId))) - bind.port + advertised.port,
    }),
    possiblePorts: [
      ...Array.from({ length: PORTS_FOR_BROKERS }, (_, id) => usualPort(id)),
      ...brokerPorts.values(),
    ],
  };
}

/** Each broker has whichever port was free, so this suits a lone reader only. */
export function byFreePort(host: string, listen: Listen): Addressing {
  const nodeIdsByPort = new Map<number, number>();
  return {
    entranceFor: (nodeId) => nodeId,
    entranceOf: ({ port }) => nodeIdsByPort.get(port) ?? 'bootstrap',
    async open(nodeId) {
      const port = await listen(0);
      nodeIdsByPort.set(port, nodeId);
      return { host, port };
    },
    possiblePorts: [],
  };
}
