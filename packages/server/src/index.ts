export { BrokerDialer } from './broker-dialer.js';
export { BrokerDirectory, type BrokerNode } from './broker-directory.js';
export type { ArchivePort } from './context.js';
export { describeBroker } from './describe-broker.js';
export { describeTopic } from './describe-topic.js';
export { Server, type ServerOptions } from './server.js';
