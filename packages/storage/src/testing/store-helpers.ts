import { setMaxListeners } from 'node:events';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import { openStore } from '../open-store.js';

export const never = new AbortController().signal;
setMaxListeners(100, never);

export function open(settings, options = {}) {
  return openStore(settings, { clock: systemClock, logger: silentLogger, maxConnections: 4, ...options });
}

export async function readAll(store, key, start, end, signal = never) {
  const chunks = [];
  await store.read(key, { start, end }, signal, (chunk) => chunks.push(Buffer.from(chunk)));
  return Buffer.concat(chunks);
}
