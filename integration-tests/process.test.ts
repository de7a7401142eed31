import { execFileSync } from 'node:child_process';
import { connect, type Socket } from 'node:net';
import {
  createCertificates,
  eventually,
  freePortBlock,
  type Hedgerow,
  runHedgerow,
  startHedgerow,
} from '@hedgerow/testkit/services';
import { startSlowStore } from '@hedgerow/testkit/slow-store';
import { entryOf, Ledger } from './support/ledger.js';
import { range } from './support/records.js';
import { WireClient, withWireClient } from './support/wire-client.js';

const cleanups: (() => unknown)[] = [];

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

async function start(...args: Parameters<typeof startHedgerow>): Promise<Hedgerow> {
  const started = await startHedgerow(...args);
  cleanups.push(() => started.kill());
  return started;
}

describe('with 1,024 descriptors and 1,010 connections that send nothing', () => {
  const limited = { maxDescriptors: 1024 };

  /** Resolves once the program has turned some away. */
  async function crowd(port: number): Promise<Socket[]> {
    const sockets = range(0, 1010).map(() =>
      connect(port, '127.0.0.1')
        .on('error', () => {})
        .resume(),
    );
    cleanups.push(() => sockets.map((socket) => socket.destroy()));
    await eventually(() => sockets.filter(({ destroyed }) => destroyed).length > 500);
    return sockets;
  }

  it.each(['PLAINTEXT', 'SSL'])(
    'a %s reader refuses the excess, and still reaches its store',
    async (protocol) => {
      const [store, { ca, server, password }] = await Promise.all([startSlowStore(), createCertificates()]);
      cleanups.push(() => store.stop());
      const tls = protocol === 'SSL' ? { ca } : undefined;
      const properties = {
        ...store.properties,
        'reader.listeners': `${protocol}://127.0.0.1:${await freePortBlock()}`,
        ...(tls && {
          'reader.ssl.keystore.location': server.pkcs12File,
          'reader.ssl.keystore.password': password,
        }),
      };
      const dev = await start('dev', properties, limited);
      const early = await WireClient.connect(dev.address, tls);
      const ledger = await Ledger.create(early);

      const sockets = await crowd(dev.port);

      await ledger.append();
      expect((await early.fetchRange(ledger.topic, 0, 10)).records.map(entryOf)).toEqual(ledger.entries[0]);
      expect(
        (await dev.metrics()).sum('hedgerow_connections_dropped_total', { cause: 'limit' }),
      ).toBeGreaterThan(500);
      const reason = expect.stringContaining('The limit of 1024 file descriptors');
      expect(dev.logs()).toContainEqual(
        expect.objectContaining({ msg: 'Refused a client connection', reason }),
      );
      for (const socket of sockets) socket.destroy();
      await eventually(async () => (await WireClient.connect(dev.address, tls)).describe(ledger.topic));
    },
  );

  it('an archiver stays up', async () => {
    const dev = await start('dev');
    const properties = { 'reader.bootstrap.servers': dev.address, 'reader.archive.topics': 'orders' };
    const archiver = await start('archive', properties, { ...limited, waitFor: '/healthz' });
    for (const socket of await crowd(Number(new URL(archiver.httpUrl).port))) socket.destroy();
    expect(
      (await eventually(() => archiver.metrics())).sum('hedgerow_memory_bytes', { kind: 'resident' }),
    ).toBeGreaterThan(0);
  });

  it('check has warned of it', async () => {
    const { file } = await start('dev');
    const { findings } = JSON.parse((await runHedgerow(['check', file, '--json'], limited)).stdout);
    expect(findings.filter(({ subject }) => subject === 'limits')).toMatchObject([
      {
        status: 'warning',
        remedy: expect.stringMatching(/Raise the limit to 2\d{4}, or lower reader\.max\.connections/),
      },
    ]);
  });
});

it('turns unready at SIGTERM, and takes new clients for as long as the delay lasts', async () => {
  const dev = await start('dev', { 'reader.shutdown.delay.ms': 600_000 });
  dev.signal('SIGTERM');
  const statusOf = async (path: string) => (await fetch(dev.httpUrl + path)).status;
  await eventually(async () => (await statusOf('/readyz')) === 503);
  expect(await statusOf('/healthz')).toBe(200);
  await withWireClient(dev.address, async (client) => {
    const ledger = await Ledger.create(client);
    await ledger.append();
    expect((await client.fetchRange(ledger.topic, 0, 10)).records.map(entryOf)).toEqual(ledger.entries[0]);
  });
});

describe('the heap', () => {
  it("bounds V8's young generation at launch, and stays the process that was started", async () => {
    const dev = await start('dev');
    expect(execFileSync('ps', ['-ww', '-o', 'args=', '-p', String(dev.pid)]).toString()).toContain(
      '--max-semi-space-size=16',
    );
    dev.signal('SIGTERM');
    expect(await dev.exited()).toEqual({ code: 0, signal: null });
    expect(dev.stderr()).not.toContain('Warning');
  });
});
