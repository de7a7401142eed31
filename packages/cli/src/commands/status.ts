import { existingJournal, withArchive } from '../archive/open-archive.js';
import { type Problem, type StatusReport, statusOf, type TopicStatus } from '../archive/status-report.js';
import { formatDuration, formatJson, formatTable, plural, print } from '../check/format.js';
import type { CommonOptions } from '../config-source.js';
import { formatBytes } from '../format-bytes.js';

const MAX_LISTED = 8;

const NOTES: Partial<Record<TopicStatus['state'], string>> = {
  'set-aside':
    'The broker lost these records. Read them with hedgerow replay; delete them with hedgerow trim --offset end',
  gone: 'The broker no longer shows this topic. Read it with hedgerow replay',
};

export function status(file: string, options: CommonOptions & Readonly<{ json?: boolean }>): Promise<void> {
  return withArchive('status', file, options, async (archive) => {
    const report = await statusOf(archive, await existingJournal(archive));
    await print(options.json ? formatJson(report) : render(report));
    if (!report.ok) process.exitCode = 1;
  });
}

function rowOf({
  topic,
  state,
  partitions,
  firstTime,
  lastTime,
  sizeBytes,
  objects,
  lag,
  lagSeconds,
}: TopicStatus): string[] {
  const held = partitions.filter(({ startOffset, endOffset }) => endOffset > startOffset);
  const first = held.reduce(
    (least, { startOffset }) => (least < 0n || startOffset < least ? startOffset : least),
    -1n,
  );
  const end = held.reduce((most, { endOffset }) => (endOffset > most ? endOffset : most), 0n);
  const minute = (time: string | null): string => (time ? `${time.slice(0, 16)}Z` : '-');
  const age = lag && lagSeconds ? ` (${formatDuration(lagSeconds * 1000)})` : '';
  return [
    ...[topic, state, `${partitions.length}`, held.length > 0 ? `${first}-${end - 1n}` : '-'],
    ...[minute(firstTime), minute(lastTime), formatBytes(sizeBytes), `${objects}`, `${lag ?? '-'}${age}`],
    `${partitions.reduce((count, { gaps }) => count + gaps.length, 0)}`,
  ];
}

function problemLines(topic: string, { partitions, problem, remedy }: Problem): string {
  const more = partitions.length > MAX_LISTED ? ` and ${partitions.length - MAX_LISTED} more` : '';
  const where =
    partitions.length > 0 ? `, partition ${partitions.slice(0, MAX_LISTED).join(', ')}${more}` : '';
  return `${topic}${where}: ${problem}.\n  → ${remedy}`;
}

function render({ archiveId, topics, brokerFailure }: StatusReport): string {
  const heading = ['TOPIC', 'STATE', 'PARTITIONS', 'OFFSETS', 'FROM', 'TO', 'SIZE', 'OBJECTS', 'LAG', 'GAPS'];
  const problems = topics.flatMap(({ topic, problems }) => problems.map((each) => problemLines(topic, each)));
  const notes = topics.flatMap(({ topic, topicId, state }) =>
    NOTES[state] ? [`${topic} (${topicId}): ${NOTES[state]}.`] : [],
  );
  const parts = [
    `Archive ${archiveId}\n${formatTable([heading, ...topics.map(rowOf)])}`,
    ...notes,
    ...problems,
    ...(brokerFailure === null ? [] : [`The lag is unknown. ${brokerFailure}.`]),
    problems.length > 0 ? `${plural(problems.length, 'problem')}.` : 'No problem found in the archive.',
  ];
  return `${parts.join('\n\n')}\n`;
}
