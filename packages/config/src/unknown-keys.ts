import { closest, distance } from 'fastest-levenshtein';
import { judgeJavaClientKey } from './keys/java-client.js';
import { BROKER_OWN_KEYS } from './keys/network.js';
import { IGNORED_INKLESS_KEYS, isKey, KEY_NAMES } from './keys/table.js';
import type { Values } from './values.js';

const OUR_KEYS: readonly string[] = KEY_NAMES.filter((key) => !(key in BROKER_OWN_KEYS));
const MAX_KEY_LENGTH = 100;

/** A mistake in a `reader.` key is an error. One in an `inkless.` key may be a newer broker's key: a warning. */
export function reportUnknownKeys({ entries, findings }: Values): void {
  const namesControlPlane = [...entries.keys()].some((key) => key.startsWith('inkless.control.plane.'));
  for (const [written, { origin }] of entries) {
    if (isKey(written) || isIgnored(written)) continue;
    const key = written.slice(0, MAX_KEY_LENGTH);
    const verdict = judgeJavaClientKey(key);
    if (verdict) {
      findings[verdict.list].push({ key, origin, message: verdict.message });
      continue;
    }
    const meant = suggest(key);
    if (!meant && !/^(reader|inkless)\./.test(key)) {
      if (origin.kind === 'override')
        findings.warnings.push({ key, origin, message: 'is not a key that Hedgerow reads' });
      continue;
    }
    // Passing over the only mention of a control plane would mean serving from an empty local index.
    const hidesControlPlane = !namesControlPlane && meant?.startsWith('inkless.control.plane.');
    // Other programs share the environment, so there only a near miss is taken to be meant for us.
    const isError =
      (key.startsWith('reader.') && (origin.kind !== 'environment' || meant !== undefined)) ||
      (!key.startsWith('inkless.') && meant?.startsWith('reader.')) ||
      hidesControlPlane;
    const message = `is not a known key${isError ? '' : ', and is ignored'}${meant ? `. Did you mean ${meant}?` : ''}`;
    (isError ? findings.problems : findings.warnings).push({ key, origin, message });
  }
}

function isIgnored(key: string): boolean {
  return IGNORED_INKLESS_KEYS.some((each) =>
    each.endsWith('*') ? key.startsWith(each.slice(0, -1)) : key === each,
  );
}

function suggest(written: string): string | undefined {
  // Drops what a paste from a web page leaves around a key.
  const key = written
    .toLowerCase()
    .replace(/[^!-~]/g, '')
    .replaceAll('_', '.')
    .replace(/^kafka\.(cfg\.)?/, '');
  const [, prefix = '', rest = ''] = /^([^.]*)\.(.*)$/.exec(key) ?? [];
  const isOurs = distance(prefix, 'reader') <= 2 || distance(prefix, 'inkless') <= 2;
  if (!isOurs) return OUR_KEYS.find((each) => each === `inkless.${key}`);
  const otherPrefix = OUR_KEYS.find((each) => each === `inkless.${rest}` || each === `reader.${rest}`);
  const nearest = otherPrefix ?? closest(key, OUR_KEYS);
  const tolerance = /^(reader|inkless)$/.test(prefix) ? rest.length / 2 : 2;
  return otherPrefix ?? (distance(key, nearest) <= tolerance ? nearest : undefined);
}
