import type { ListenerSettings } from '@hedgerow/config';
import type { Addressing, Listen } from './addressing.js';
import { byHostName } from './by-host-name.js';
import { byFreePort, byPort } from './by-port.js';

export function addressingFor(listener: ListenerSettings, listen: Listen): Addressing {
  if (listener.brokerHost) return byHostName(listener.brokerHost, listener.advertised);
  return listener.bind.port === 0 ? byFreePort(listener.advertised.host, listen) : byPort(listener, listen);
}
