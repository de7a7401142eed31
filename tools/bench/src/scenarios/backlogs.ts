import { catchUp } from '../client/catch-up.js';
import { bytesOf, type Layout, MIXED } from '../data/layouts.js';
import type { Backlog } from '../data/loader.js';
import type { Profile, Result, Rig, Server } from '../rig.js';
import { MIB, times } from '../stats.js';

/** Of about `mib`, counting only what a consumer gets. */
export function loadCold(
  rig: Rig,
  layout: Layout,
  mib: number,
  firstPartitionOnly = false,
): Promise<Backlog> {
  const cycleBytes = bytesOf(layout.cycle) / (firstPartitionOnly ? layout.partitions : 1);
  const cycles = Math.ceil((mib * MIB) / cycleBytes);
  return rig.loader.addTopic({ layout, cycles, age: 'cold', firstPartitionOnly });
}

export async function warmUpCold(rig: Rig, servers: Record<string, Server>, profile: Profile): Promise<void> {
  const backlogs = [
    await loadCold(rig, MIXED, rig.size(24, 1), true),
    await loadCold(rig, MIXED, rig.size(140, 1)),
  ];
  rig.progress('warming up');
  await rig.useProfile(profile, -1);
  for (const backlog of backlogs) {
    await Promise.all(Object.values(servers).map(({ port }) => catchUp(port, backlog, { maxSeconds: 2 })));
  }
}

export type Race = Readonly<{
  profile: Profile;
  rounds: number;
  maxSeconds: number;
  load(): Promise<Backlog>;
}>;

/** In each round every server reads the same new backlog flat out, to its end or for `maxSeconds`. */
export async function race<Name extends string>(
  rig: Rig,
  label: string,
  servers: Record<Name, Server>,
  { profile, rounds, maxSeconds, load }: Race,
): Promise<Record<Name, Result>> {
  rig.progress(`${label}: loading`);
  const backlogs = await Promise.all(times(rounds, load));
  return rig.compare(label, servers, { rounds, profile }, (port, round) =>
    catchUp(port, backlogs[round] as Backlog, { maxSeconds }),
  );
}
