import { keyFor, settingVariables } from './environment.js';
import type { KeySpec } from './keys/key.js';
import { isKey, KEYS } from './keys/table.js';
import type { Environment } from './placeholders.js';
import { ConfigError, InvalidValue, type Origin, type Problem } from './problems.js';
import { type Property, readSmallFile, scanProperties, trimAsJava } from './properties.js';

/** A key's text, before placeholders and types. */
export type Entry = Readonly<{ text: string; origin: Origin }> &
  Partial<Pick<Property, 'lostBackslash' | 'brokenEscape' | 'mayBeUtf8'>>;

export type Findings = Readonly<{ problems: Problem[]; warnings: Problem[] }>;

type Sources = Readonly<{ file?: string; overrides: readonly string[]; env: Environment }>;

/** A setting behind a shell's `export` or a YAML list's dash, which the properties format takes for the key. */
const BEHIND_A_PREFIX = /^["']?(KAFKA_(INKLESS|READER)_|inkless\.|reader\.)/;

/** Overrides win over the file, and the file over the environment. */
export function readEntries({ file, overrides, env }: Sources, findings: Findings): Map<string, Entry> {
  const entries = file === undefined ? new Map<string, Entry>() : readFileEntries(file, findings);
  const texts = [
    ...[...entries.values()].map(({ text }) => text),
    ...overrides,
    ...Object.values(env).map(String),
  ];
  for (const [name, text] of settingVariables(env, texts)) {
    const key = keyFor(name);
    if (!entries.has(key))
      entries.set(key, { text: trimAsJava(text), origin: { kind: 'environment', name } });
  }
  if (file !== undefined && entries.size === 0) findings.warnings.push({ message: `${file} sets no keys` });
  applyOverrides(entries, overrides, findings);
  return entries;
}

function applyOverrides(entries: Map<string, Entry>, overrides: readonly string[], findings: Findings): void {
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
    const key = keyFor(override.slice(0, at).trim());
    const text = trimAsJava(override.slice(at + 1));
    const unsets =
      text === '' && entries.has(key) && !(isKey(key) && (KEYS[key] as KeySpec).type.acceptsEmpty);
    if (unsets) entries.delete(key);
    else entries.set(key, { text, origin });
  });
}

function readFileEntries(file: string, { problems, warnings }: Findings): Map<string, Entry> {
  const entries = new Map<string, Entry>();
  // Later entries win, so a key under its own name wins over its KAFKA_ name.
  const hasOwnName = ({ key }: Property): number => Number(keyFor(key) === key);
  const properties = scanFile(file).toSorted((a, b) => hasOwnName(a) - hasOwnName(b));
  for (const { key: name, value, line, ...flags } of properties) {
    const key = keyFor(name);
    const entry: Entry = { ...flags, text: trimAsJava(value), origin: { kind: 'file', file, line } };
    if ((key === 'export' || key === '-') && BEHIND_A_PREFIX.test(value)) {
      problems.push({
        origin: entry.origin,
        message: `starts with "${key}", which hides the setting: remove it`,
      });
    }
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
  return entries;
}

function scanFile(file: string): Property[] {
  try {
    return scanProperties(readSmallFile(file));
  } catch (error) {
    throw error instanceof InvalidValue ? new ConfigError([{ message: error.message }]) : error;
  }
}
