export { BrokerDialer, formatAddress } from './broker-dialer.js';
export type { ArchivePort } from './context.js';
export { describeBroker } from './describe-broker.js';
export { Server, type ServerOptions } from './server.js';
