import type { ForwardReason } from '@hedgerow/reader';
import { formatDuration, formatTable, plural } from '../check/format.js';
import { formatBytes } from '../format-bytes.js';
import type { FoundTopic } from './find-topic.js';
import { FETCH_MAX_BYTES, type Trial } from './trial-fetch.js';

export type Question = Readonly<{ topic: string; partition: number; offset: bigint }>;

/** What `--json` prints. */
export type Explanation = Question &
  FoundTopic &
  Trial &
  Readonly<{ why: string; gets: number; bytesRead: number; bytesReadPerByteDelivered: number | null }>;

const MAX_LISTED_READS = 20;

const WHY_FORWARDED: Readonly<Record<ForwardReason, string>> = {
  denied: 'the broker does not let the client read the topic',
  not_indexed: 'the index has no log for this partition, or an empty one that the broker must confirm',
  below_start: 'the offset is before the first that the index holds',
  beyond_end: 'the index does not reach this offset yet',
  withheld: 'the archive is withheld, since the topic is compacted; see hedgerow status',
  gap: 'the offset is in a gap of the archive, where consumers wait until hedgerow accept-gap is run',
  diverged: 'the broker’s log has been cut back, and differs from the archive here',
  not_leader: 'the broker does not lead the partition',
  index_behind: 'the broker has records that the index lacks',
  index: 'the index is failing',
  store: 'the object could not be read',
  corrupt: 'the stored batch is damaged',
};

export function explanationOf(question: Question, topic: FoundTopic, trial: Trial): Explanation {
  const { reason, reads, delivered } = trial;
  const bytesRead = reads.reduce((sum, { start, end }) => sum + end - start, 0);
  const whyServed =
    reads.length > 0
      ? 'the index holds this offset'
      : 'the offset is the end of the log, so the fetch waits for records';
  return {
    ...question,
    ...topic,
    ...trial,
    why: reason ? WHY_FORWARDED[reason] : whyServed,
    gets: reads.length,
    bytesRead,
    bytesReadPerByteDelivered: delivered && Number((bytesRead / delivered.bytes).toFixed(2)),
  };
}

export function renderExplanation(explanation: Explanation): string {
  const { topic, partition, offset, served, why, reads, notes } = explanation;
  const parts = [
    `A fetch of ${topic}, partition ${partition}, from offset ${offset}\n` +
      `is ${served ? 'served by the reader' : 'forwarded to the broker'}: ${why}.`,
    formatTable(factRows(explanation)),
    reads.length > 0 && renderReads(reads),
    served &&
      reads.length > 0 &&
      `This is a first fetch of up to ${formatBytes(FETCH_MAX_BYTES)}, with nothing in memory, by a client that the broker lets read.`,
    ...notes,
  ];
  return `${parts.filter(Boolean).join('\n\n')}\n`;
}

function factRows(explanation: Explanation): string[][] {
  const { topicId, cause, log, delivered, gets, bytesRead, bytesReadPerByteDelivered } = explanation;
  const facts = {
    cause,
    'topic id': topicId,
    [log?.archived ? 'archived' : 'indexed']:
      log &&
      (log.highWatermark > log.firstServedOffset
        ? `offsets ${log.firstServedOffset} to ${log.highWatermark - 1n}`
        : `nothing; the next offset is ${log.highWatermark}`),
    delivers:
      delivered &&
      `offsets ${delivered.firstOffset} to ${delivered.lastOffset}, ${formatBytes(delivered.bytes)}`,
    reads:
      delivered &&
      `${formatBytes(bytesRead)} in ${plural(gets, 'GET')}: ${bytesReadPerByteDelivered} bytes read per byte delivered`,
  };
  return Object.entries(facts).flatMap(([name, fact]) => (fact ? [[name, fact]] : []));
}

function renderReads(reads: Explanation['reads']): string {
  const rows = reads
    .slice(0, MAX_LISTED_READS)
    .map(({ path, ageMs, start, end, objectKey }) => [
      path,
      ageMs === null ? '' : formatDuration(ageMs),
      `${start}-${end - 1}`,
      formatBytes(end - start),
      objectKey,
    ]);
  const more = reads.length - rows.length;
  const table = formatTable([['path', 'age', 'range', 'size', 'object'], ...rows]);
  return more > 0 ? `${table}\n  and ${more} more, which --json lists` : table;
}
