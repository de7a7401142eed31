export { type DevBroker, type DevBrokerOptions, startDevBroker } from './dev-broker.js';
