import type { ValueType } from '../value-types.js';
import {
  AZURE_KEYS,
  CONTROL_PLANE_KEYS,
  GCS_KEYS,
  POSTGRES_KEYS,
  S3_KEYS,
  STORAGE_KEYS,
} from './backends.js';
import { prefixed } from './key.js';
import {
  BROKER_OWN_KEYS,
  IDENTITY_KEYS,
  LIMIT_KEYS,
  LISTENER_AND_BROKER_TLS_KEYS,
  LISTENER_KEYS,
  PROCESS_KEYS,
  QUOTA_KEYS,
  TLS_CLIENT_KEYS,
} from './network.js';
import { COLD_PATH_KEYS, FETCH_KEYS, HEDGE_KEYS, HOT_PATH_KEYS, REDIS_KEYS } from './reading.js';
import { ARCHIVE_KEYS, DEV_KEYS, UPKEEP_KEYS } from './writing.js';

/** Every key that is read. Types, ranges, defaults and the reference page all come from here. */
export const KEYS = {
  ...LISTENER_KEYS,
  ...LISTENER_AND_BROKER_TLS_KEYS,
  ...IDENTITY_KEYS,
  ...QUOTA_KEYS,
  ...PROCESS_KEYS,
  ...LIMIT_KEYS,
  ...HEDGE_KEYS,
  ...HOT_PATH_KEYS,
  ...COLD_PATH_KEYS,
  ...FETCH_KEYS,
  ...CONTROL_PLANE_KEYS,
  ...prefixed('inkless.control.plane.', POSTGRES_KEYS),
  ...prefixed('inkless.control.plane.read.', POSTGRES_KEYS),
  ...prefixed('reader.index.', POSTGRES_KEYS),
  ...prefixed('reader.index.read.', POSTGRES_KEYS),
  ...STORAGE_KEYS,
  ...S3_KEYS,
  ...GCS_KEYS,
  ...AZURE_KEYS,
  ...REDIS_KEYS,
  ...prefixed('reader.redis.ssl.', TLS_CLIENT_KEYS),
  ...ARCHIVE_KEYS,
  ...prefixed('reader.archive.ssl.', TLS_CLIENT_KEYS),
  ...DEV_KEYS,
  ...UPKEEP_KEYS,
  ...BROKER_OWN_KEYS,
};

export type Key = keyof typeof KEYS;

export type Parsed<K extends Key> = (typeof KEYS)[K]['type'] extends ValueType<infer T> ? T : never;

/** A key with a default always has a value. */
export type ValueOf<K extends Key> = (typeof KEYS)[K] extends { default: unknown }
  ? Parsed<K>
  : Parsed<K> | undefined;

export const KEY_NAMES = Object.keys(KEYS) as Key[];

export const isKey = (name: string): name is Key => Object.hasOwn(KEYS, name);

/** Inkless's keys for work that only the broker does. A final `*` stands for any ending. */
export const IGNORED_INKLESS_KEYS: readonly string[] = [
  'inkless.client.az.listener.map',
  'inkless.consolidation.cleanup.interval.ms',
  'inkless.consume.cross.tier.log.start.cache.enabled',
  'inkless.consume.cross.tier.log.start.cache.ttl.ms',
  'inkless.control.plane.batch.coalescing.enabled',
  'inkless.control.plane.write.*',
  'inkless.cross.tier.log.start.report.interval.ms',
  'inkless.retention.enforcement.max.batches.per.request',
  'inkless.storage.azure.upload.block.size',
];
