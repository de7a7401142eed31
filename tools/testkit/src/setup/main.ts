// Installs, side by side, what the given test files name. Prints the variables that the tests must be given.
import { readFileSync } from 'node:fs';
import { delimiter } from 'node:path';
import { findOnPath } from '../services/install.js';
import { INSTALLERS, type Need } from './needs.js';

const WORTH_MENTIONING_MS = 1000;

const sources = process.argv
  .slice(2)
  .map((file) => readFileSync(file, 'utf8'))
  .join('\n');
const CLIENT_NEEDS: Need[] = ['kcat', 'java', 'franz-go', 'kafka-python'];
const isNamed = (need: Need): boolean =>
  sources.includes(`'${need}'`) || (CLIENT_NEEDS.includes(need) && /\bCLIENTS\b/.test(sources));
const unavailable: Partial<Record<Need, string>> = {};
let path = process.env.PATH;

async function install(need: Need): Promise<void> {
  const notice = setTimeout(() => console.error(`Installing ${need} for the tests...`), WORTH_MENTIONING_MS);
  try {
    const installed = await INSTALLERS[need]();
    if (need === 'kcat' && !findOnPath('kcat')) path += delimiter + installed;
  } catch (error) {
    unavailable[need] = error instanceof Error ? error.message : String(error);
    console.error(`${need} is unavailable: ${unavailable[need]}`);
  } finally {
    clearTimeout(notice);
  }
}

await Promise.all((Object.keys(INSTALLERS) as Need[]).filter(isNamed).map(install));
console.log(JSON.stringify({ PATH: path, HEDGEROW_UNAVAILABLE: JSON.stringify(unavailable) }));
