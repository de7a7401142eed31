import { type Database, eventually, runHedgerow } from '@hedgerow/testkit/services';
import type { Stage } from '../clients/actor.js';
import { Pass } from '../clients/pass.js';
import { startProducer } from '../clients/producer.js';
import { PATIENCE_MS, withWire } from '../clients/wire.js';
import { type Log, PARTITIONS } from '../log.js';
import { type Rig, untilArchived } from '../rig.js';
import type { Fault } from './fault.js';

const PARTITION = 0;
/** More than a frozen archiver can have on their way to it. */
const RECORDS_PER_STRETCH = 25;
const FETCHES_AT_THE_GAP = 3;

async function produceStretch(stage: Stage, log: Log, label: string): Promise<void> {
  const known = log.partition(PARTITION);
  const goal = known.end + RECORDS_PER_STRETCH;
  const producer = startProducer(stage, log, { pauseMs: 5, maxValueBytes: 200 }, label);
  await eventually(() => known.end >= goal, PATIENCE_MS).finally(() => producer.stop());
}

async function openGapOf(index: Database, { topicId }: Log): Promise<{ start: number; end: number } | false> {
  const sql = 'SELECT open_gaps FROM logs WHERE topic_id = $1 AND partition = $2';
  const [row] = await index.query<{ open_gaps: string | null }>(sql, [topicId, PARTITION]);
  const [gap]: string[][] = JSON.parse(row?.open_gaps ?? '[]');
  return gap !== undefined && { start: Number(gap[0]), end: Number(gap[1]) };
}

/** The checker learns of the loss only when it is accepted, so a consumer that gets past it sooner fails the seed. */
async function loseRecords(stage: Stage, archive: NonNullable<Rig['archive']>, log: Log): Promise<number> {
  const { archiver, kafka, index } = archive;
  const known = log.partition(PARTITION);
  await produceStretch(stage, log, 'before');
  await untilArchived(archive, log);
  const archivedEnd = known.end;

  return withWire(stage.nextPort(), async (wire) => {
    const pass = new Pass(wire, stage.checker, log, new Map(PARTITIONS.map((partition) => [partition, 0])));
    const fetchAtTheGap = async (): Promise<void> => {
      for (let count = 0; count < FETCHES_AT_THE_GAP; count++)
        await eventually(() => pass.fetch(), PATIENCE_MS);
    };
    await archiver.freeze();
    let brokerStart = 0;
    try {
      await produceStretch(stage, log, 'lost');
      brokerStart = known.end;
      await withWire(kafka.broker().port, (direct) =>
        direct.deleteRecords(log.topic, PARTITION, brokerStart),
      );
      await produceStretch(stage, log, 'after');
      await fetchAtTheGap();
    } finally {
      await archiver.thaw();
    }
    await untilArchived(archive, log);
    await fetchAtTheGap();

    const gap = await eventually(() => openGapOf(index, log), PATIENCE_MS);
    if (gap.start < archivedEnd || gap.end !== brokerStart) {
      const lost = `${archivedEnd} to ${brokerStart}`;
      stage.checker.fail(
        'missing',
        `${log.topic} has a gap from ${gap.start} to ${gap.end}, but lost at most ${lost}`,
      );
    }
    known.lost = gap;
    await eventually(async () => {
      const { code, stderr } = await runHedgerow(['accept-gap', archiver.file, '--topic', log.topic]);
      if (code !== 0 && (await openGapOf(index, log))) throw new Error(stderr);
    }, PATIENCE_MS);
    await pass.readToEnd();
    return gap.end - gap.start;
  });
}

let topicCount = 0;

/** It freezes the archiver, so it takes its turn with the other faults of processes. */
export const GAP_FAULT: Fault = {
  name: 'archiver: overtaken (a gap)',
  strikes: 'records',
  needs: 'archive',
  takesMs: 5000,
  async inject({ stage, rig: { archive } }) {
    if (!archive) return 0;
    const topic = `lossy-${stage.seed}-${++topicCount}`;
    const log = await withWire(stage.nextPort(), (wire) => wire.createTopic(topic));
    const lost = await loseRecords(stage, archive, log);
    await withWire(stage.nextPort(), (wire) => wire.deleteTopic(log));
    return lost;
  },
};
