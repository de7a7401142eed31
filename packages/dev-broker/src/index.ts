export type { Broker } from './broker.js';
export { type DevBrokerOptions, startDevBroker } from './dev-broker.js';
export { type ReplayBrokerOptions, startReplayBroker } from './replay-broker.js';
