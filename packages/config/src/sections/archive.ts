import { formatAddress, usesSasl, usesTls } from '../addresses.js';
import type { ArchiveSettings } from '../settings.js';
import type { Values } from '../values.js';
import { namesBroker, readerTarget, targetAt } from './broker.js';
import { shareOfMemory } from './limits.js';
import { orUnlimited } from './reading.js';
import { saslSettings } from './sasl.js';
import { clientTls } from './tls.js';

const SERVERS = 'reader.archive.bootstrap.servers';
const PROTOCOL = 'reader.archive.security.protocol';
const JAAS = 'reader.archive.sasl.jaas.config';

export function archiveSettings(values: Values): ArchiveSettings {
  const { topics, includesTopic: selects } = values.get('reader.archive.topics');
  const { includesTopic: excludes } = values.get('reader.archive.exclude.topics');
  const named = new Set(topics);
  return {
    topics,
    includesTopic: (name) => selects(name) && (named.has(name) || !excludes(name)),
    groupId: values.get('reader.archive.group.id'),
    gaps: values.get('reader.archive.gaps'),
    mergeAfterMs: orUnlimited(values.get('reader.archive.merge.after.ms')),
    flushMs: values.get('reader.archive.flush.ms'),
    flushBytes: shareOfMemory(values, 'reader.archive.flush.bytes', { unset: 8, set: 4 }),
    retentionMs: retention(values, 'reader.archive.retention.ms'),
    retentionBytes: retention(values, 'reader.archive.retention.bytes'),
    refreshIntervalMs: values.get('reader.archive.refresh.interval.ms'),
    deletedTopicGraceMs: orUnlimited(values.get('reader.archive.deleted.topic.grace.ms')),
    http: values.get('reader.archive.http.listener'),
  };
}

/** Elsewhere 0 means "no limit". Taken literally here, it would delete the whole archive. */
function retention(values: Values, key: `reader.archive.retention.${'ms' | 'bytes'}`): number {
  if (values.get(key) === 0) values.fail(key, 'is 0, which would keep nothing: -1 keeps everything');
  return orUnlimited(values.get(key));
}

/** Unless `required`, a file that was meant for a reader alone may lack the archiver's broker or login. */
export function archiveBroker(values: Values, required: boolean): ArchiveSettings['broker'] {
  if (!required && !values.isSet(SERVERS) && !namesBroker(values)) return undefined;
  const target = values.isSet(SERVERS) ? targetAt(values, SERVERS, PROTOCOL) : readerTarget(values);
  if (!target) return undefined;
  values.derive(SERVERS, target.bootstrapServers.map(formatAddress).join(','));
  const protocol = values.get(PROTOCOL) ?? values.derive(PROTOCOL, target.protocol);
  if (!required && usesSasl(protocol) && values.setKeysUnder('reader.archive.sasl.').length === 0) {
    values.warn(
      JAAS,
      `is not set, so this file will do for serve, but archive cannot log in over ${protocol}`,
    );
    return undefined;
  }
  return {
    bootstrapServers: target.bootstrapServers,
    protocol,
    tls: clientTls(values, 'reader.archive.ssl.', usesTls(protocol), PROTOCOL),
    sasl: saslSettings(values, 'reader.archive.', protocol),
  };
}
