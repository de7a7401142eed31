export type { Broker } from './broker.js';
export { type DevBrokerOptions, startDevBroker } from './dev-broker.js';
