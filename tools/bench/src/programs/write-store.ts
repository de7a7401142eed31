// The ceiling for archiving: uploads and nothing else, with the archiver's default object size and concurrency.
// Prints the bytes and seconds as JSON.
import { loadConfig } from '@hedgerow/config';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import { openStore } from '@hedgerow/storage';
import { times } from '../stats.js';
import { nowMs } from '../time.js';

const TIMEOUT_MS = 60_000;

const job: { properties: Record<string, string>; bytes: number } = JSON.parse(process.argv[2] ?? '');
const overrides = Object.entries(job.properties).map(([key, value]) => `${key}=${value}`);
const { storage, archive, produce } = loadConfig({ command: 'dev', overrides, env: {} }).config;
const maxConnections = produce.uploadConcurrency;
const store = await openStore(storage, { clock: systemClock, logger: silentLogger, maxConnections });
const body = Buffer.alloc(archive.flushBytes, 1);
let bytes = 0;

async function upload(): Promise<void> {
  while (bytes < job.bytes) {
    bytes += body.length;
    await store.write(`ceiling-${bytes}`, [body], AbortSignal.timeout(TIMEOUT_MS));
  }
}

await store.write('connected', [Buffer.of(1)], AbortSignal.timeout(TIMEOUT_MS));
const startedAt = nowMs();
await Promise.all(times(maxConnections, upload));
console.log(JSON.stringify({ bytes, seconds: (nowMs() - startedAt) / 1000 }));
process.exit();
