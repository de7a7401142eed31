import { join } from 'node:path';
import { type Properties, runHedgerow, tempDir, writeProperties } from '@hedgerow/testkit/services';
import { catchUp } from '../client/catch-up.js';
import { withConnection } from '../client/connection.js';
import { createKafkaTopic, produce } from '../data/kafka-topics.js';
import { perTurn, ratio } from '../figures.js';
import type { Measurement } from '../measurement.js';
import type { Rig } from '../rig.js';
import { atMost } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { KIB, rounded } from '../stats.js';
import { type Archive, newArchive, untilStored } from './archives.js';

const TIMEOUT_MS = 300_000;

/** Into an empty index, from the start of the command to its end. `check` is given that index. */
async function timeReindex(
  rig: Rig,
  label: string,
  { settings }: Archive,
  check: (index: Properties) => Promise<void>,
): Promise<Measurement[]> {
  const course = { label, rounds: 1, profile: 'standard' } as const;
  const { current } = await rig.takeTurns({ current: settings }, course, async () => {
    const index = await rig.services.newIndex();
    const file = join(tempDir('reindex'), 'hedgerow.properties');
    writeProperties(file, { ...rig.connections, ...settings, ...index });
    const turn = await rig.measure([], async () => {
      const options = { timeoutMs: TIMEOUT_MS, nodeArgs: rig.processes.nodeArgs('reindex') };
      const { code, stderr } = await runHedgerow(['reindex', file], options);
      if (code !== 0) throw new Error(`reindex failed:\n${stderr.slice(-2000)}`);
      return { bytes: 0, latenciesMs: [] };
    });
    await check(index);
    return turn;
  });
  return current;
}

export const reindex: Scenario = {
  name: 'reindex',
  title: 'Rebuilding the index',
  method:
    'The archiver stores 1,000 objects of one batch each, and then 9,000 more, and merges none. After each, `reindex` ' +
    'fills an empty index, through which a reader must then serve every record.',
  seconds: 70,
  async run(rig) {
    const { name } = await createKafkaTopic(rig.services, 1);
    const batch = rig.loader.batch(KIB);
    const archive = await newArchive(rig, name);
    const oneObjectEach = { 'reader.archive.flush.bytes': 1, 'reader.archive.merge.after.ms': -1 };

    const growAndReindex = async (before: number, objects: number): Promise<Measurement[]> => {
      rig.progress(`archiving up to object ${objects}`);
      await rig.useProfile('instant');
      const archiver = await rig.startArchiver('current', { ...archive.settings, ...oneObjectEach });
      await withConnection(rig.broker, async (connection) => {
        for (let count = before; count < objects; count++) await produce(connection, name, 1, batch);
      });
      await untilStored(archiver, (objects - before) * KIB);
      await rig.processes.stop(archiver);
      return timeReindex(rig, `${objects} objects`, archive, async (index) => {
        await rig.useProfile('instant');
        const backlog = { name, endOffsets: [objects], bytes: objects * KIB };
        // The broker has the records too, so only the GETs show that they came from the objects.
        const { gets } = await rig.withServer({ ...archive.reader, index }, (server) =>
          rig.measure([server], () => catchUp(server, backlog)),
        );
        if (gets < objects)
          throw new Error(`Only ${gets} of ${objects} objects were read through the new index`);
      });
    };
    const objects = rig.size(1000, 100);
    const [few, many] = [await growAndReindex(0, objects), await growAndReindex(objects, 10 * objects)];
    const time = (turns: readonly Measurement[]) => perTurn(turns, ' s', ({ seconds }) => seconds);
    rig.report(
      atMost(`Time for ${rounded(10 * objects)} objects`, time(many), 30),
      atMost(`Over the time for ${rounded(objects)}`, ratio(time(many), time(few)), 12),
    );
  },
};
