export { addressingFor } from './addressing/index.js';
export { BrokerAccess } from './broker-access.js';
export { BrokerDirectory, type BrokerNode } from './broker-directory.js';
export { describeBroker } from './describe-broker.js';
export { describeTopic } from './describe-topic.js';
export type { ConnectionLimit } from './listeners.js';
export { readQuotas } from './quota/read-quotas.js';
export { Server, type ServerOptions } from './server.js';
export type { ArchivePort } from './shared-context.js';
