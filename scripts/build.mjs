// Folds the workspace packages, and what they use of their libraries, into the one package that users install.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { build } from 'esbuild';
import { noticesOf } from './notices.mjs';

// Only native add-ons, and the OpenTelemetry API that a library's user shares with us, stay outside the bundle.
const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

rmSync('dist', { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: { hedgerow: 'packages/cli/src/main.ts', library: 'packages/cli/src/library.ts' },
  outdir: 'dist',
  bundle: true,
  splitting: true, // Keeps `import()` lazy, so a command loads only the SDKs that it uses.
  mainFields: ['module', 'main'], // Unused code can be dropped only from ES modules.
  // CommonJS libraries expect these two.
  define: { __dirname: 'import.meta.dirname' },
  banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
  metafile: true,
  format: 'esm',
  platform: 'node',
  target: 'node26',
  external: Object.keys(dependencies),
});
await build({
  entryPoints: ['packages/cli/src/start-dev.ts'],
  outfile: 'dist/dev.cjs',
  bundle: true,
  format: 'cjs',
  platform: 'node',
  target: 'node26',
});

const tsc = 'node_modules/typescript/bin/tsc'; // Not through `.bin`, whose links Windows can't run.
execFileSync(process.execPath, [tsc, '--project', 'scripts/tsconfig.types.json'], { stdio: 'inherit' });
renameSync('dist/types/cli/src/start-dev.d.ts', 'dist/dev.d.cts');
for (const name of readdirSync('dist/types', { recursive: true }).filter((file) => file.endsWith('.d.ts'))) {
  const path = join('dist/types', name);
  const toTypesRoot = relative(dirname(path), 'dist/types');
  writeFileSync(
    path,
    readFileSync(path, 'utf8').replace(/@hedgerow\/([\w-]+)/g, `${toTypesRoot}/$1/src/index.js`),
  );
}

writeFileSync('dist/THIRD-PARTY-NOTICES.txt', noticesOf(metafile));
