import { Child, eventually, freePort } from '@hedgerow/testkit/services';
import { catchUp, reread } from '../client/catch-up.js';
import { STAY_HOT } from '../contenders.js';
import { uniform } from '../data/layouts.js';
import { programCommand } from '../programs/run.js';
import { atLeast, either, type Row, ratio } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { MIB } from '../stats.js';

export const cached: Scenario = {
  name: 'cached',
  title: 'Cached reads with a minimal client',
  method:
    'One consumer rereads 256 MiB that the reader has cached. The bare socket is a Node server that has recorded the ' +
    'reader’s answers and writes each as one buffer, to the same client.',
  async run(rig) {
    const topic = await rig.loader.addTopic({
      layout: uniform(16, 4 * MIB),
      cycles: rig.size(64, 16),
      age: 'hot',
    });
    const reader = await rig.startReader('default', STAY_HOT);
    await catchUp(reader.port, topic);
    const port = await freePort();
    const replay = new Child(programCommand('replay-server.ts', { port, readerPort: reader.port }));
    rig.onClose(() => replay.signal('SIGKILL'));
    await eventually(() => replay.stdout.includes('ready'));
    const servers = { default: reader, 'bare socket': { pid: replay.pid, port } };

    const rows: Row[] = [];
    for (const [label, options] of Object.entries({
      '1 MiB answers': { partitions: [0] },
      '16 MiB answers': {},
    })) {
      await rig.warmUp(servers, 'instant', (each) => reread(each, topic, rig.size(0.7, 0.1), options));
      const results = await rig.compare(
        label,
        servers,
        { rounds: rig.size(4, 1), profile: 'instant' },
        (each) => reread(each, topic, rig.size(0.8, 0.2), options),
      );
      const speed = results.default.mibPerSecond;
      const share = ratio(speed, results['bare socket'].mibPerSecond, ' MiB/s');
      rows.push(
        atLeast(`${label}: speed over a bare socket’s`, share, 0.7),
        either(
          atLeast(`${label}: speed`, { value: speed / 1024, unit: ' GiB/s' }, 1),
          atLeast('over a bare socket’s', { value: share.value, unit: 'x' }, 0.5),
        ),
      );
    }
    return rows;
  },
};
