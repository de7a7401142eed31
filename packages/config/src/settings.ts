import type { IndexSettings } from './settings/batch-index.js';
import type { DevSettings } from './settings/dev.js';
import type { BrokerSettings, HostPort, LimitSettings, ListenerSettings } from './settings/network.js';
import type { PlannerSettings, ReaderSettings, RedisSettings } from './settings/reading.js';
import type { StorageSettings } from './settings/storage.js';
import type { ArchiveSettings, JanitorSettings, ProduceSettings } from './settings/writing.js';

export type * from './settings/batch-index.js';
export type * from './settings/dev.js';
export type * from './settings/network.js';
export type * from './settings/reading.js';
export type * from './settings/storage.js';
export type * from './settings/writing.js';

export type LogLevel = 'debug' | 'info' | 'warn' | 'error' | 'silent';

export type Config = Readonly<{
  listener: ListenerSettings;
  /**
   * Always present for `serve`. Absent for `dev`, `archive` and `trim`, and for `check` and `explain` when the
   * file names no broker.
   */
  broker?: BrokerSettings;
  limits: LimitSettings;
  http: HostPort;
  memoryMaxBytes: number;
  planner: PlannerSettings;
  reader: ReaderSettings;
  storage: StorageSettings;
  index: IndexSettings;
  redis: RedisSettings | null;
  archive: ArchiveSettings;
  produce: ProduceSettings;
  janitor: JanitorSettings;
  dev: DevSettings;
  /** For new objects only, with no `/` at either end. Keys in the index are already whole. */
  objectKeyPrefix: string;
  maskObjectKeyPrefix: boolean;
  logLevel: LogLevel;
  shutdownGraceMs: number;
}>;
