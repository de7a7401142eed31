// The slow store as a process of its own, driven by its parent's messages.
import { type SlowStoreControls, SlowStoreServer } from './server.js';

export type Call = Readonly<{ id: number; method: keyof SlowStoreControls | 'listen'; args: unknown[] }>;
export type Answer = Readonly<{ id: number; result?: unknown; error?: unknown }>;

const server = new SlowStoreServer(process.argv[2]);
const answer = (message: Answer): void => void process.send?.(message);

process.on('disconnect', () => process.exit());
process.on('message', ({ id, method, args }: Call) => {
  const outcome: Promise<unknown> = Reflect.apply(server[method], server, args);
  outcome.then(
    (result) => answer({ id, result }),
    (error) => answer({ id, error }),
  );
});
