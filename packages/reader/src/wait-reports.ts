import { type Clock, type Logger, throttled } from '@hedgerow/runtime';
import type { WaitReason } from './locate.js';

/** The other reasons are failures, which are logged where they happen. */
const MESSAGES: Partial<Record<WaitReason, string>> = {
  gap:
    'A consumer waits at a gap: the broker has dropped records that the archive lacks. ' +
    'See hedgerow status; hedgerow accept-gap lets consumers go on without them',
  withheld:
    'A consumer waits for records that only a withheld archive has. ' +
    'Take "compact" out of the topic’s cleanup.policy, or give the records up with hedgerow accept-gap. ' +
    'Archives are also withheld until hedgerow reindex has run to its end',
  unknown_topic:
    'A consumer waits: the broker has dropped its offset, and the index knows nothing of a topic that ' +
    'reader.archive.topics selects. Point the reader at the archive’s index, run hedgerow reindex, or start the archiver',
};

/** The waits that end only when an archiver or a person acts. */
export const NEEDS_ACTION = Object.keys(MESSAGES);

export function waitLogger(
  clock: Clock,
  logger: Logger,
): (reason: WaitReason, fields: Record<string, unknown>) => void {
  const logs = new Map(
    Object.entries(MESSAGES).map(([reason, message]) => [
      reason,
      throttled(clock, (fields) => logger.error(fields, message)),
    ]),
  );
  return (reason, fields) => logs.get(reason)?.(fields);
}
