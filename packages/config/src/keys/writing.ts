import { hostPort, securityProtocol, servers } from '../addresses.js';
import { topicPatterns } from '../topic-patterns.js';
import { boolean, int, long, MIB, oneOf, type ValueType } from '../value-types.js';
import { type KeyGroup, prefixed } from './key.js';
import { SASL_KEYS } from './network.js';

const groupId: ValueType<string> = {
  expects: 'a group id of at most 255 characters',
  parse: (text) => (text.length > 0 && text.length <= 255 ? text : undefined),
};

export const ARCHIVE_KEYS = prefixed('reader.archive.', {
  topics: {
    type: topicPatterns,
    default: '',
    doc: 'What to archive, such as `orders,logs-.*`. An expression must match the whole name, and never matches one that starts with `__`.',
  },
  'exclude.topics': {
    type: topicPatterns,
    default: '.*-repartition',
    doc: 'What the expressions in `reader.archive.topics` must not select. The default leaves out the repartition topics of Kafka Streams.',
  },
  'group.id': {
    type: groupId,
    default: 'hedgerow-archive',
    doc: "The Kafka group that shows the archiver's progress. Each archive of a cluster needs its own.",
  },
  gaps: {
    type: oneOf('wait', 'skip'),
    default: 'wait',
    doc: 'What consumers do at records that the broker deleted before they were archived: wait for `accept-gap`, or skip them.',
  },
  'merge.after.ms': {
    type: long(-1),
    default: 900_000,
    doc: 'Objects are merged soon after they reach this age, and trimmed records leave the store this long after the trim. -1 is never.',
  },
  'flush.ms': { type: int(1), default: 5000, doc: 'The longest wait before buffered batches are stored.' },
  'flush.bytes': {
    type: int(1),
    default: 32 * MIB,
    defaultNote: 'at most an eighth of the memory budget',
    doc: 'Store them once this much is buffered. An error if set above a quarter of the memory budget.',
  },
  'retention.ms': { type: long(-1), default: -1, doc: 'How long archived records are kept. -1 is for ever.' },
  'retention.bytes': {
    type: long(-1),
    default: -1,
    doc: 'How much of each partition is kept. -1 is all of it.',
  },
  'refresh.interval.ms': {
    type: int(1),
    default: 10_000,
    doc: 'How often to look for new topics, partitions and leaders.',
  },
  'deleted.topic.grace.ms': {
    type: long(-1),
    // A cluster that is rebuilt under its old id can't be told from one whose topics were all deleted.
    default: -1,
    doc: 'How long the broker must keep saying that a topic does not exist before its archive is removed. -1 is for ever. Meanwhile only `replay` reads it.',
  },
  'http.listener': {
    type: hostPort,
    default: '127.0.0.1:9465',
    doc: "The archiver's metrics and health checks.",
  },
  'bootstrap.servers': {
    type: servers,
    defaultNote: "the reader's broker",
    doc: 'Where the archiver reads.',
  },
  'security.protocol': {
    type: securityProtocol,
    defaultNote: "the reader's, for the reader's broker; else that of the file's listener, or PLAINTEXT",
    doc: 'How it connects. It shares no TLS or SASL key with the reader.',
  },
  ...SASL_KEYS,
});

export const DEV_KEYS = {
  'reader.dev.num.partitions': {
    type: int(1, 10_000),
    default: 1,
    doc: 'Partitions of a topic that is created without a count.',
  },
  'reader.dev.auto.create.topics.enable': {
    type: boolean,
    default: true,
    doc: 'Creates a topic when a client first asks for it.',
  },
  'reader.dev.message.timestamp.type': {
    type: oneOf('CreateTime', 'LogAppendTime'),
    default: 'CreateTime',
    doc: "Whether records in new topics keep their producer's time or get the broker's.",
  },
  'reader.dev.message.max.bytes': {
    type: int(1024),
    default: 8 * MIB,
    doc: 'The largest batch that a producer may send.',
  },
  'inkless.produce.commit.interval.ms': {
    type: int(1),
    default: 5,
    doc: 'The longest wait before produced batches are stored.',
  },
  'inkless.produce.buffer.max.bytes': {
    type: int(1),
    default: 8 * MIB,
    doc: 'Store them once this much is buffered.',
  },
} satisfies KeyGroup;

export const UPKEEP_KEYS = {
  'inkless.produce.max.upload.attempts': { type: int(1), default: 3, doc: 'How often to try an upload.' },
  'inkless.produce.upload.backoff.ms': { type: int(0), default: 10, doc: 'The wait between tries.' },
  'inkless.produce.upload.thread.pool.size': {
    type: int(1),
    default: 8,
    doc: 'How many uploads may run at once.',
  },
  'inkless.file.cleaner.interval.ms': {
    type: int(1),
    default: 120_000,
    doc: 'How often to delete objects that are no longer needed.',
  },
  'inkless.file.cleaner.retention.period.ms': {
    type: long(1),
    default: 60_000,
    doc: 'How long to keep such an object first, so that reads under way can finish.',
  },
  'inkless.file.cleaner.max.files.per.cycle': {
    type: int(0),
    default: 0,
    doc: 'The most objects to delete in one round. 0 is no limit.',
  },
  'inkless.retention.enforcement.interval.ms': {
    type: int(1),
    default: 60_000,
    doc: 'How often to apply retention.',
  },
  'reader.orphan.age.ms': {
    type: long(60_000),
    default: 3_600_000,
    doc: 'How old an object that was uploaded and never committed must be before it is removed.',
  },
} satisfies KeyGroup;
