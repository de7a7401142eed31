// The licences of the libraries that a bundle contains, which must travel with it.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const PACKAGE_DIRECTORY = /^.*node_modules\/(?:@[^/]+\/)?[^/]+/;
const NOTICE_FILE = /^(licen[cs]e|copying|notice|copyrightnotice|third-?party-?notices?)\b/i;
const LICENCE_IN_README = /^#* *licen[cs]e\b[\s\S]*/im;

function textsOf(directory) {
  const read = (name) => readFileSync(join(directory, name), 'utf8').trim();
  const names = readdirSync(directory).sort();
  const files = names.filter((name) => NOTICE_FILE.test(name));
  if (files.length > 0) return files.map(read);
  return names
    .filter((name) => /^readme/i.test(name))
    .flatMap((name) => read(name).match(LICENCE_IN_README) ?? []);
}

/** Takes esbuild's metafile. Libraries whose texts are the same share one copy. */
export function noticesOf({ outputs }) {
  const inputs = Object.values(outputs).flatMap((output) => Object.keys(output.inputs));
  const directories = new Set(inputs.flatMap((path) => path.match(PACKAGE_DIRECTORY) ?? []));
  const librariesByText = new Map();
  for (const directory of [...directories].sort()) {
    const { name, version, license } = JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8'));
    const text =
      textsOf(directory).join('\n\n') || (license && `Published under ${license}, with no text of its own.`);
    if (!text) throw new Error(`${name} names no licence, so it can't be bundled`);
    librariesByText.set(text, [
      ...(librariesByText.get(text) ?? []),
      `${name}@${version} (${license ?? 'see below'})`,
    ]);
  }
  const sections = [...librariesByText].map(([text, libraries]) => `${libraries.join('\n')}\n\n${text}\n`);
  return ['Hedgerow contains these libraries.\n', ...sections].join(`\n${'='.repeat(80)}\n`);
}
