import { type ObjectStoreService, s3Properties } from '../services/object-stores.js';
import { freePort, LOOPBACK } from '../services/ports.js';
import type { LatencyProfile, ProfileName } from './profiles.js';
import { forkServer } from './remote.js';
import { type SlowStoreControls, SlowStoreServer, type TlsIdentity } from './server.js';

export type { Fault, FaultRule } from './faults.js';
export { type LatencyProfile, PROFILES, type ProfileName, seededRandom } from './profiles.js';
export type { Counters, LoggedRead, Outage } from './server.js';

export type SlowStoreOptions = Readonly<{
  /** The store to stand in front of. Without one it is an S3 bucket in memory. */
  upstream?: Pick<ObjectStoreService, 'endpoint' | 'propertiesVia'>;
  /** Default: `instant`. */
  profile?: ProfileName | LatencyProfile;
  seed?: number;
  /** Runs it as a child process, so that its timing does not depend on this event loop. */
  ownProcess?: boolean;
  /** Serves HTTPS, as this server. */
  tls?: TlsIdentity;
}>;

export interface SlowStore extends SlowStoreControls {
  readonly pid: number;
  readonly endpoint: string;
  /** The `inkless.storage.*` keys that reach the bucket through it. */
  readonly properties: Record<string, string>;
}

/** An object store with scripted latency and faults. */
export async function startSlowStore(options: SlowStoreOptions = {}): Promise<SlowStore> {
  const { upstream, profile = 'instant', seed, ownProcess, tls } = options;
  const port = await freePort();
  const server = ownProcess
    ? forkServer(upstream?.endpoint)
    : Object.assign(new SlowStoreServer(upstream?.endpoint), { pid: process.pid });
  await server.listen(port, tls && { cert: tls.cert, key: tls.key });
  await server.setProfile(profile, seed);
  const endpoint = `${tls ? 'https' : 'http'}://${LOOPBACK}:${port}`;
  return Object.assign(server, { endpoint, properties: (upstream?.propertiesVia ?? s3Properties)(endpoint) });
}
