// Reads a backlog flat out. It is meant to be killed before it gets to the end.
import { catchUp } from '../client/catch-up.js';
import type { Backlog } from '../data/loader.js';

const { port, backlog }: { port: number; backlog: Backlog } = JSON.parse(process.argv[2] ?? '');
console.log('ready');
await catchUp(port, backlog);
throw new Error('The backfill ran out of backlog');
