export { BrokerDialer } from './broker-dialer.js';
export { logIn } from './log-in.js';
