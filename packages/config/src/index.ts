export { formatAddress, nodeIdInHost, PORTS_FOR_BROKERS, usesSasl } from './addresses.js';
export type { Command } from './commands.js';
export { type EffectiveSetting, keysNeedingRestart } from './effective.js';
export {
  defaultPlannerSettings,
  defaultReaderSettings,
  type LoadedConfig,
  type LoadOptions,
  loadConfig,
} from './load.js';
export { pkcs12Identity } from './pkcs12.js';
export { ConfigError, formatProblem, type Problem } from './problems.js';
export { parseProperties } from './properties.js';
export { renderConfigurationReference } from './reference/render.js';
export type * from './settings.js';
export { renewedBroker, renewedBrokerTls, renewedTls, tlsConnectOptions } from './tls-use.js';
export { TOPIC_NAME } from './topic-patterns.js';
