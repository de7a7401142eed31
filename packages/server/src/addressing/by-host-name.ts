import { type HostPort, nodeIdInHost } from '@hedgerow/config';
import type { Addressing } from './addressing.js';

/** Every broker shares the bootstrap port, under a name of its own. */
export function byHostName(pattern: string, bootstrap: HostPort): Addressing {
  return {
    entranceFor: (nodeId) => nodeId,
    entranceOf({ serverName }) {
      // A client that dials an IP address sends no name.
      const host = serverName?.toLowerCase().replace(/\.$/, '') ?? bootstrap.host;
      return host === bootstrap.host ? 'bootstrap' : (nodeIdInHost(pattern, host) ?? 'unknown');
    },
    open: async (nodeId) => ({ host: pattern.replace('{id}', String(nodeId)), port: bootstrap.port }),
    possiblePorts: [],
  };
}
