// Gives this checkout its own Node 26, on a machine that has an older one.
import { rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { installConda } from '../services/install.js';
import { repoRoot } from '../services/paths.js';

console.error(
  `Hedgerow needs Node 26.10, and this is ${process.version}. Installing it for this checkout...`,
);
const link = join(repoRoot, 'node_modules/.bin/node');
const node = join(await installConda('nodejs', '>=26.10,<27'), 'node');
rmSync(link, { force: true });
symlinkSync(node, link);
