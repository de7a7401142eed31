import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { repoRoot } from '@hedgerow/testkit/services';

/** The commands under a heading of docs/archive.md, in order, each as its words. `own` replaces the example's names. */
export function runbook(heading: string, own: Record<string, string> = {}): string[][] {
  const sections = readFileSync(join(repoRoot, 'docs/archive.md'), 'utf8').split(/^#+ /m);
  const section = sections.find((each) => each.startsWith(`${heading}\n`));
  const lines = [...section.matchAll(/```sh\n([^`]*)```|Run `(hedgerow [^`]*)`/g)].flatMap(
    ([, block, inline]) => (block ?? inline).trim().split('\n'),
  );
  return lines.map((line) =>
    line
      .trim()
      .split(' ')
      .map((word) => own[word] ?? word),
  );
}
