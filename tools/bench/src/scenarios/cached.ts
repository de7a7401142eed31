import { freePort } from '@hedgerow/testkit/services';
import { catchUp, reread } from '../client/catch-up.js';
import type { Server } from '../client/connection.js';
import { bothBuilds, type Contender, STAY_HOT } from '../contenders.js';
import { uniform } from '../data/layouts.js';
import { ratio, speed } from '../figures.js';
import { assertCached, type Measurement } from '../measurement.js';
import { withProgram } from '../programs/run.js';
import { atLeast, noLower } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { MIB } from '../stats.js';

export function cached(tls: boolean): Scenario {
  return {
    name: tls ? 'cached-tls' : 'cached-plain',
    title: `Cached 1 MiB answers${tls ? ', TLS' : ''}`,
    method:
      'The minimal client reads 32 MiB of one partition, in rows of 256 KiB, once, to fill the cache, and then again and again for 1.5 s. ' +
      'The ceiling is a bare socket: a Node server that has recorded a reader’s answers and writes each as one buffer.',
    seconds: 16,
    tls,
    async run(rig) {
      const backlog = await rig.loader.addTopic({
        layout: uniform(4, MIB),
        mib: 32,
        age: 'hot',
        firstPartitionOnly: true,
      });
      const time = async (server: Server): Promise<Measurement> => {
        await catchUp(server, backlog);
        return rig.measure([server], () => reread(server, backlog, rig.size(1.5, 0.5)));
      };
      const timeBareSocket = async ({ port: teacherPort, trust }: Server): Promise<Measurement> => {
        const port = await freePort();
        const job = {
          port,
          teacher: { port: teacherPort, trust },
          identity: rig.services.certificates.server,
        };
        return withProgram('bare-socket.ts', job, (pid) => time({ pid, port, trust }));
      };
      const builds = bothBuilds(STAY_HOT);
      const on = (build: Contender, turn: typeof time) => () => rig.withServer(build, turn);
      const { current, release, ceiling } = await rig.takeTurns(
        {
          current: on(builds.current, time),
          release: on(builds.release, time),
          ceiling: on(builds.release, timeBareSocket),
        },
        { rounds: 2, profile: 'instant' },
        (turn) => turn(),
      );
      assertCached([...current, ...release]);
      rig.report(
        atLeast('Speed over a bare socket’s', ratio(speed(current), speed(ceiling)), 0.7),
        noLower('Speed over the release’s', speed(current), speed(release)),
      );
    },
  };
}
