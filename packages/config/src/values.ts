import type { Entry, Findings } from './entries.js';
import type { KeySpec } from './keys/key.js';
import { KEYS, type Key, type Parsed, type ValueOf } from './keys/table.js';
import { type Environment, hasPlaceholder, resolvePlaceholders } from './placeholders.js';
import { InvalidValue } from './problems.js';
import { trimAsJava } from './properties.js';

const INLINE_COMMENT = /\s#.*$/s;
const QUOTED = /^(["'\u201c\u2018]).*["'\u201d\u2019]$/s;
/** Too short and plain to be a neighbouring line that a stray backslash pulled in. */
const SAFE_TO_REPEAT = /^[\w .,:/+%-]{1,40}$/;

/**
 * Typed access to the entries. A key is resolved when it is first asked for, so those that a command never
 * uses can't fail it. A bad value is recorded and its default stands in, so that one run finds every mistake.
 */
export class Values {
  private readonly parsed = new Map<Key, unknown>();
  private readonly texts = new Map<Key, string>();
  private readonly failed = new Set<Key>();

  constructor(
    readonly entries: ReadonlyMap<string, Entry> = new Map(),
    private readonly env: Environment = {},
    readonly findings: Findings = { problems: [], warnings: [] },
  ) {}

  isSet(key: Key): boolean {
    return this.entries.has(key);
  }

  setKeysUnder(prefix: string): string[] {
    return [...this.entries.keys()].filter((key) => key.startsWith(prefix));
  }

  get<K extends Key>(key: K): ValueOf<K> {
    const { type, default: fallback }: KeySpec = KEYS[key];
    return (this.ifSet(key) ??
      (fallback === undefined ? undefined : type.parse(String(fallback)))) as ValueOf<K>;
  }

  /** The value that the user gave, with no default. */
  ifSet<K extends Key>(key: K): Parsed<K> | undefined {
    const entry = this.entries.get(key);
    if (entry && !this.parsed.has(key))
      this.parsed.set(
        key,
        this.attempt(key, () => this.parse(key, entry)),
      );
    return this.parsed.get(key) as Parsed<K> | undefined;
  }

  required<K extends Key>(key: K, purpose: string): Parsed<K> | undefined {
    if (!this.isSet(key)) this.fail(key, `is required ${purpose}`);
    return this.ifSet(key);
  }

  /** The same entries, for keys whose mistakes are not ours to report. */
  quietly(): Values {
    return new Values(this.entries, this.env);
  }

  /** Records a default that depends on other keys, so that the effective settings show it. */
  derive<T extends string | number>(key: Key, value: T): T {
    if (!this.isSet(key)) this.texts.set(key, String(value));
    return value;
  }

  /** The text in force, secrets included. */
  textOf(key: Key): string | undefined {
    const { default: fallback }: KeySpec = KEYS[key];
    return this.texts.get(key) ?? this.entries.get(key)?.text ?? fallback?.toString();
  }

  /** Stays silent when the key, or one of the others that the rule read, already has a problem. */
  fail(key: Key, message: string, ...others: Key[]): void {
    if ([key, ...others].some((each) => this.failed.has(each))) return;
    this.failed.add(key);
    this.findings.problems.push({ key, origin: this.entries.get(key)?.origin, message });
  }

  warn(key: Key, message: string): void {
    this.findings.warnings.push({ key, origin: this.entries.get(key)?.origin, message });
  }

  /** Blames `key` for an `InvalidValue` that `work` throws. */
  attempt<T>(key: Key, work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      this.fail(key, error.message);
      return undefined;
    }
  }

  private parse(key: Key, entry: Entry): unknown {
    const { type }: KeySpec = KEYS[key];
    const written = this.clean(key, entry);
    const text = trimAsJava(resolvePlaceholders(written, (other) => this.entries.get(other)?.text, this.env));
    if (text === '' && !type.acceptsEmpty) throw new InvalidValue(`is empty, and must be ${type.expects}`);
    const value = type.parse(text);
    if (value === undefined) {
      const repeat = !type.mask && !hasPlaceholder(written) && SAFE_TO_REPEAT.test(text);
      throw new InvalidValue(`must be ${type.expects}${repeat ? `, not "${text}"` : ''}`);
    }
    // `TRUE` and `true` are one setting, which a reload must not take for a change.
    this.texts.set(key, String(value).toLowerCase() === text.toLowerCase() ? String(value) : text);
    return value;
  }

  /** Deals with habits from other file formats, which the properties format takes literally. */
  private clean(key: Key, { text, lostBackslash, brokenEscape, mayBeUtf8, origin }: Entry): string {
    const { type }: KeySpec = KEYS[key];
    if (origin.kind === 'override') return text;
    if (brokenEscape || (lostBackslash && (type.backslashes || /\$\{(file|dir):/.test(text)))) {
      throw new InvalidValue('has a single backslash, which starts an escape: double it, or use / in a path');
    }
    if (!type.freeText) {
      const bare = text.replace(INLINE_COMMENT, '').trim();
      if (INLINE_COMMENT.test(text))
        this.warn(key, 'has a comment after its value, which a broker would not skip');
      if (QUOTED.test(bare))
        throw new InvalidValue('is in quotes, which count as part of the value: remove them');
      return bare;
    }
    const doubt =
      (mayBeUtf8 && 'looks like UTF-8, but a broker reads Latin-1: write other characters as \\uXXXX') ||
      (origin.kind === 'file' &&
        /\s#/.test(text) &&
        'has a # that counts as part of the value: put comments on their own line') ||
      (QUOTED.test(text) && 'is in quotes, which count as part of the value');
    if (!doubt) return text;
    // A broker's keys mean what they mean to the broker, and a password may hold anything.
    const binds = !key.startsWith('reader.') || (type.mask && !mayBeUtf8);
    if (!binds) throw new InvalidValue(doubt);
    this.warn(key, doubt);
    return text;
  }
}
