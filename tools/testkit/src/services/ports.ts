import { randomInt } from 'node:crypto';
import { connect, createServer, type Server } from 'node:net';

export const LOOPBACK = '127.0.0.1';

/** A reader listens on its bootstrap port and on the next 33. */
const BLOCK_PORTS = 34;
const STRIDE = BLOCK_PORTS + 1;
// Above 10080, the highest port that `fetch` refuses to connect to. Below the ephemeral range, so that no
// outgoing connection is ever given one of these ports.
const FIRST_PORT = 10_081;
const BLOCK_COUNT = Math.floor((32_768 - FIRST_PORT) / STRIDE);

export type PortBlock = Readonly<{ first: number; release(): void }>;

function listen(port: number): Promise<Server | undefined> {
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy()).unref();
    server.once('error', () => resolve(undefined)).listen(port, LOOPBACK, () => resolve(server));
  });
}

async function isFree(port: number): Promise<boolean> {
  const server = await listen(port);
  if (server) await new Promise((resolve) => server.close(resolve));
  return server !== undefined;
}

/**
 * Claims 34 adjacent ports. The claim is a listener on the port just below them, which every
 * process respects and which the kernel lets go when its owner ends.
 */
export async function claimPortBlock(): Promise<PortBlock> {
  const start = randomInt(BLOCK_COUNT);
  for (let step = 0; step < BLOCK_COUNT; step++) {
    const first = FIRST_PORT + ((start + step) % BLOCK_COUNT) * STRIDE + 1;
    const claim = await listen(first - 1);
    if (!claim) continue;
    const free = await Promise.all(Array.from({ length: BLOCK_PORTS }, (_, index) => isFree(first + index)));
    if (free.every(Boolean)) return { first, release: () => void claim.close() };
    claim.close();
  }
  throw new Error('No block of loopback ports is free.');
}

/** The first of 34 adjacent ports that stay claimed until this process ends. */
export async function freePortBlock(): Promise<number> {
  return (await claimPortBlock()).first;
}

let portsGiven = 0;
let currentBlock: Promise<number>;

/** A loopback port that nobody else is given until this process ends. */
export async function freePort(): Promise<number> {
  const index = portsGiven++ % BLOCK_PORTS;
  if (index === 0) currentBlock = freePortBlock();
  return (await currentBlock) + index;
}

export function acceptsConnections(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(port, LOOPBACK, () => {
      socket.destroy();
      resolve(true);
    }).on('error', () => resolve(false));
  });
}

export async function answersOk(url: string): Promise<boolean> {
  const response = await fetch(url, { signal: AbortSignal.timeout(5000) });
  await response.arrayBuffer();
  return response.ok;
}
