import { delimiter } from 'node:path';
import { kcatProgram } from '@hedgerow/testkit/clients';
import { kafkaJars, run } from '@hedgerow/testkit/services';
import type { Backlog } from '../data/loader.js';
import { type Passes, programCommand, programPath } from '../programs/run.js';
import { sum } from '../stats.js';
import { LOOPBACK } from './connection.js';

/** Reads a backlog once untimed, then whole for at least `seconds`. It throws on a wrong offset. */
export type RealClient = (port: number, backlog: Backlog, seconds: number) => Promise<Passes>;

const kafkajs: RealClient = async (port, backlog, seconds) =>
  JSON.parse(await run(programCommand('kafkajs-passes.ts', { port, backlog, seconds })));

const java: RealClient = async (port, { name, endOffsets }, seconds) => {
  const job = [`${LOOPBACK}:${port}`, name, endOffsets.length, sum(endOffsets), seconds].map(String);
  const flags = ['-Dorg.slf4j.simpleLogger.defaultLogLevel=warn', '-cp', (await kafkaJars()).join(delimiter)];
  return JSON.parse(await run({ program: 'java', args: [...flags, programPath('Passes.java'), ...job] }));
};

/** kcat cannot seek, so a pass is a run of the program. */
async function timeKcat(port: number, { name, endOffsets }: Backlog): Promise<number> {
  const args = ['-C', '-q', '-b', `${LOOPBACK}:${port}`, '-t', name, '-o', '0', '-f', '%p %o\n'];
  // By default librdkafka rests for a second whenever its queue is full, which would hide both servers.
  const unhurried = ['-X', 'queued.min.messages=10000000', '-X', 'queued.max.messages.kbytes=2000000'];
  const program = await kcatProgram();
  const startedAt = performance.now();
  const lines = await run({ program, args: [...args, ...unhurried, '-c', String(sum(endOffsets))] });
  const seconds = (performance.now() - startedAt) / 1000;
  const positions = endOffsets.map(() => 0);
  for (const [line, partition, offset] of lines.matchAll(/(\d+) (\d+)/g)) {
    if (positions[Number(partition)] !== Number(offset)) throw new Error(`kcat got "${line}" out of order`);
    positions[Number(partition)] = Number(offset) + 1;
  }
  if (String(positions) !== String(endOffsets)) throw new Error('kcat did not get every record');
  return seconds;
}

const kcat: RealClient = async (port, backlog, seconds) => {
  await timeKcat(port, backlog);
  const times: number[] = [];
  while (sum(times) < seconds) times.push(await timeKcat(port, backlog));
  return { passes: times.length, seconds: sum(times) };
};

export const REAL_CLIENTS: Readonly<Record<string, RealClient>> = { kafkajs, kcat, Java: java };
