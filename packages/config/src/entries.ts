import type { KeySpec } from './keys/key.js';
import { isKey, KEYS } from './keys/table.js';
import { ConfigError, InvalidValue, type Origin, type Problem } from './problems.js';
import { type Property, readSmallFile, scanProperties, trimAsJava } from './properties.js';

/** A key's text, before placeholders and types. */
export type Entry = Readonly<{ text: string; origin: Origin }> &
  Partial<Pick<Property, 'lostBackslash' | 'brokenEscape' | 'mayBeUtf8'>>;

export type Findings = Readonly<{ problems: Problem[]; warnings: Problem[] }>;

/** The file's entries with the overrides laid over them. */
export function readEntries(
  file: string | undefined,
  overrides: readonly string[],
  findings: Findings,
): Map<string, Entry> {
  const entries = file === undefined ? new Map<string, Entry>() : readFileEntries(file, findings);
  const origin: Origin = { kind: 'override' };
  overrides.forEach((override, index) => {
    const at = override.indexOf('=');
    if (at < 1) {
      // Its text may be half of a password that the shell split.
      findings.problems.push({
        origin,
        message: `override number ${index + 1} is not of the form key=value`,
      });
      return;
    }
    const key = override.slice(0, at).trim();
    const text = trimAsJava(override.slice(at + 1));
    const unsets =
      text === '' && entries.has(key) && !(isKey(key) && (KEYS[key] as KeySpec).type.acceptsEmpty);
    if (unsets) entries.delete(key);
    else entries.set(key, { text, origin });
  });
  return entries;
}

function readFileEntries(file: string, { warnings }: Findings): Map<string, Entry> {
  const entries = new Map<string, Entry>();
  for (const { key, value, line, ...flags } of scanFile(file)) {
    const entry: Entry = { ...flags, text: trimAsJava(value), origin: { kind: 'file', file, line } };
    const earlier = entries.get(key);
    if (isKey(key) && earlier?.origin.kind === 'file' && earlier.text !== entry.text) {
      warnings.push({
        key,
        origin: entry.origin,
        message: `replaces a different value on line ${earlier.origin.line}`,
      });
    }
    entries.set(key, entry);
  }
  if (entries.size === 0) warnings.push({ message: `${file} sets no keys` });
  return entries;
}

function scanFile(file: string): Property[] {
  try {
    return scanProperties(readSmallFile(file));
  } catch (error) {
    throw error instanceof InvalidValue ? new ConfigError([{ message: error.message }]) : error;
  }
}
