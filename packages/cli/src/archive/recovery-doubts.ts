import { openGapsOf, type Recovery } from '@hedgerow/writer';
import { plural } from '../check/format.js';

/** What a person must look into after a recovery, a line each. */
export function doubtsOf({ firstLostEntry, damagedKeys, undescribedCount, archives }: Recovery): string[] {
  const doubts = damagedKeys.map(
    (key) =>
      `${key} has a damaged description, and is left out. Copy it now if you want it: an archiver will delete it.`,
  );
  if (undescribedCount > 0) {
    doubts.push(
      `Left out: ${plural(undescribedCount, 'object')} from 0.1.0, which only the lost checkpoint described. No archiver will delete them.`,
    );
  }
  const gappy = new Set(
    archives.filter((each) => openGapsOf(each).length > 0).map(({ topicName }) => topicName),
  );
  if (gappy.size > 0)
    doubts.unshift(`Consumers wait at offsets that no object holds, in: ${[...gappy].join(', ')}.`);
  if (firstLostEntry === null) return doubts;
  return [
    `What the missing entries did, from entry ${firstLostEntry} on, cannot be known. If they trimmed records, deleted ` +
      'topics or set records aside, those that are still in the store may be served again: check hedgerow status, and trim again.',
    ...doubts,
  ];
}
