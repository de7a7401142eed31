// Reads a backlog flat out, again and again, until it is killed.
import { reread } from '../client/catch-up.js';
import type { Backlog } from '../data/backlog.js';

const { port, backlog }: { port: number; backlog: Backlog } = JSON.parse(process.argv[2] ?? '');
console.log('ready');
await reread({ port }, backlog, Infinity);
