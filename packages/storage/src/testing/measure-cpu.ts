// The CPU that each store spends on reads. The server is another process and the same for all three clouds.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { settingsFor, startScriptedServer } from './scripted-server.js';
import { never, open } from './store-helpers.js';

const MIB = 1024 * 1024;
const DATA = Buffer.alloc(8 * MIB, 7);
const CONCURRENCY = 8;
const ROUNDS = 5;
const READS_BY_SIZE = [
  [1024, 2000],
  [MIB, 400],
  [8 * MIB, 64],
];

async function serve() {
  const server = await startScriptedServer();
  server.answer = (response, { headers }) => {
    server.requests.length = 0;
    const length = Number((headers.range ?? headers['x-ms-range']).split('-')[1]) + 1;
    response.writeHead(206, {
      'content-range': `bytes 0-${length - 1}/${DATA.length}`,
      'content-length': length,
    });
    response.end(DATA.subarray(0, length));
  };
  process.on('disconnect', () => process.exit()).send(server.url);
}

async function cpuMsPerRead(store, bytes, reads) {
  const before = process.cpuUsage();
  let left = reads;
  const work = async () => {
    while (left-- > 0)
      await store.read('a/b', { start: 0, end: bytes }, new AbortController().signal, () => {});
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, work));
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000 / reads;
}

async function measure() {
  const server = fork(process.argv[1], ['serve']);
  const [url] = await once(server, 'message');
  const path = mkdtempSync(join(tmpdir(), 'hedgerow-cpu-'));
  const stores = { directory: await open({ kind: 'directory', path }) };
  await stores.directory.write('a/b', [DATA], never);
  for (const [kind, settings] of Object.entries(settingsFor)) {
    stores[kind] = await open(settings(url), { maxConnections: CONCURRENCY });
  }
  const table = [];
  for (const [bytes, reads] of READS_BY_SIZE) {
    const rounds = Object.fromEntries(Object.keys(stores).map((kind) => [kind, []]));
    for (let round = 0; round < ROUNDS; round++) {
      for (const [kind, store] of Object.entries(stores))
        rounds[kind].push(await cpuMsPerRead(store, bytes, reads));
    }
    const median = (samples) => Number(samples.sort((a, b) => a - b)[ROUNDS >> 1].toFixed(3));
    table.push({
      bytes,
      ...Object.fromEntries(Object.entries(rounds).map(([kind, all]) => [kind, median(all)])),
    });
  }
  console.log(`CPU ms per read, median of ${ROUNDS} rounds`);
  console.table(table);
  for (const store of Object.values(stores)) store.close();
  server.disconnect();
  rmSync(path, { recursive: true });
}

await (process.argv[2] === 'serve' ? serve() : measure());
