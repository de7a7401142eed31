import { type Archive, type ArchiveChange, EVERY_OFFSET } from '@hedgerow/control-plane';
import { acceptance, editArchives, idOf, openGapsOf, resumeOffset } from '@hedgerow/writer';
import { brokerStarts, surveyBroker } from '../archive/broker-survey.js';
import { existingJournal, namedArchives, nameOf, withArchive } from '../archive/open-archive.js';
import { print } from '../check/format.js';
import type { CommonOptions } from '../config-source.js';

type AcceptOptions = CommonOptions & Readonly<{ topic: string; partition?: number; retire?: boolean }>;

export function acceptGap(file: string, options: AcceptOptions): Promise<void> {
  return withArchive('accept-gap', file, options, async (opened) => {
    const journal = await existingJournal(opened);
    const archives = await namedArchives(journal, options);
    const broker = await surveyBroker(opened, archives);
    const brokerStartOf = brokerStarts(broker);
    const lines = new Map<string, string[]>();
    const change = (archive: Archive): ArchiveChange[] => {
      const tail = { startOffset: resumeOffset(archive), endOffset: brokerStartOf(archive) };
      const gaps = [...openGapsOf(archive), ...(tail.startOffset < tail.endOffset ? [tail] : [])];
      const said = gaps.map(
        (gap) => `offsets ${gap.startOffset} to ${gap.endOffset - 1n} are accepted as lost`,
      );
      // The whole of a withheld archive is a gap to its consumers.
      const isEndless = options.retire || archive.withheld;
      if (isEndless) said.push('until it is archived again, nobody waits for what the broker has deleted');
      lines.set(nameOf(archive), said);
      const endless: ArchiveChange = { kind: 'accept', log: idOf(archive), untilOffset: EVERY_OFFSET };
      const staysEndless = isEndless || (gaps.length > 0 && archive.acceptedUntilOffset === EVERY_OFFSET);
      return [
        ...(gaps.length > 0 ? acceptance(archive, tail.endOffset) : []),
        ...(staysEndless ? [endless] : []),
      ];
    };
    await editArchives(journal, archives, change);
    const report = [...lines].flatMap(([name, said]) => said.map((line) => `${name}: ${line}.\n`));
    await print(report.join('') || `No gap of "${options.topic}" is waiting to be accepted.\n`);
    if (broker.failure !== null && !options.retire) {
      await print(`Only gaps that an archiver has recorded were looked at. ${broker.failure}.\n`);
      if (report.length === 0 && opened.config.archive.broker) process.exitCode = 1;
    }
  });
}
