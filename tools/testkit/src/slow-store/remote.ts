import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { repoRoot } from '../services/paths.js';
import type { Answer, Call } from './child-main.js';
import type { SlowStoreControls, TlsIdentity } from './server.js';

export type RemoteServer = SlowStoreControls &
  Readonly<{ pid: number; listen(port: number, tls?: TlsIdentity): Promise<void> }>;

export function forkServer(upstream: string | undefined): RemoteServer {
  const child = fork(
    join(repoRoot, 'tools/testkit/src/slow-store/child-main.ts'),
    upstream ? [upstream] : [],
    {
      cwd: repoRoot,
      execArgv: ['--import', 'tsx'],
      serialization: 'advanced', // JSON has no Infinity.
    },
  );
  if (child.pid === undefined) throw new Error('Could not start the slow store.');
  const exited = once(child, 'exit');
  const pending = new Map<number, (answer: Omit<Answer, 'id'>) => void>();
  child.on('message', (answer: Answer) => pending.get(answer.id)?.(answer));
  child.once('exit', () => {
    for (const settle of pending.values()) settle({ error: new Error('The slow store has ended.') });
  });
  let lastId = 0;

  const remote =
    <Result>(method: Call['method']) =>
    (...args: unknown[]): Promise<Result> =>
      new Promise((resolve, reject) => {
        const id = ++lastId;
        child.send({ id, method, args } satisfies Call, (error) => error && reject(error));
        pending.set(id, ({ result, error }) => {
          pending.delete(id);
          if (error) reject(error);
          else resolve(result as Result);
        });
      });

  return {
    pid: child.pid,
    listen: remote('listen'),
    setProfile: remote('setProfile'),
    inject: remote('inject'),
    clearFaults: remote('clearFaults'),
    startOutage: remote('startOutage'),
    endOutage: remote('endOutage'),
    counters: remote('counters'),
    reads: remote('reads'),
    resetCounters: remote('resetCounters'),
    async stop() {
      child.kill('SIGKILL');
      await exited;
    },
  };
}
