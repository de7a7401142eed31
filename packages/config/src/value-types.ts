import { resolve } from 'node:path';
import { InvalidValue } from './problems.js';

export type ValueType<T> = Readonly<{
  /** For the reference page, and to complete "must be ...". */
  expects: string;
  /** Gives `undefined` for text that is not as expected, or throws `InvalidValue` to say more. */
  parse: (text: string) => T | undefined;
  /** May hold spaces, quotes and `#`, so what looks like a comment could be part of the value. */
  freeText?: true;
  /** Backslashes are common in it, so one that the file format swallowed is a mistake. */
  backslashes?: true;
  acceptsEmpty?: true;
  /** Set when the text may hold a secret: gives what is safe to show. */
  mask?: (text: string) => string;
}>;

export const MIB = 1024 * 1024;
/** Java's largest `int`, which is also the longest delay that a Node timer takes. */
export const INT_MAX = 2 ** 31 - 1;
const LONG_MAX = 2 ** 63;
const MASK = '****';

export function int(min: number, max: number = INT_MAX): ValueType<number> {
  return {
    expects: `a whole number from ${min}${max < INT_MAX ? ` to ${max}` : ''}`,
    parse(text) {
      if (!/^[+-]?\d+$/.test(text)) {
        if (/^\d/.test(text)) throw new InvalidValue('must be a whole number, with no unit or separator');
        return undefined;
      }
      const value = Number(text);
      if (value > max && max >= INT_MAX) throw new InvalidValue(`must be at most ${max}`);
      return value >= min && value <= max ? value : undefined;
    },
  };
}

export const long = (min: number): ValueType<number> => int(min, LONG_MAX);

export function oneOf<const T extends string>(...choices: T[]): ValueType<T> {
  return {
    expects: `one of ${choices.join(', ')}`,
    parse: (text) => choices.find((choice) => choice.toLowerCase() === text.toLowerCase()),
  };
}

export const boolean: ValueType<boolean> = {
  expects: 'true or false',
  parse: (text) => (/^(true|false)$/i.test(text) ? text.toLowerCase() === 'true' : undefined),
};

export const text: ValueType<string> = { expects: 'text', parse: (value) => value, freeText: true };

export const secret: ValueType<string> = { ...text, expects: 'a secret', mask: () => MASK };

export const name: ValueType<string> = {
  expects: 'a name of letters, digits, dots, hyphens and underscores',
  parse: (value) => (/^[\w.$-]+$/.test(value) ? value : undefined),
};

export const path: ValueType<string> = {
  expects: 'a path',
  freeText: true,
  backslashes: true,
  parse(value) {
    if (/^~[\\/]/.test(value)) throw new InvalidValue('only a shell expands ~: write ${env:HOME} instead');
    if (/-----|["{\n]/.test(value)) throw new InvalidValue("must be a file's path, not its contents");
    return resolve(value);
  },
};

export function orEmpty<T>(type: ValueType<T>): ValueType<T | ''> {
  return { ...type, acceptsEmpty: true, parse: (value) => (value === '' ? '' : type.parse(value)) };
}

/** The items of a comma-separated list. A stray comma is harmless. */
export function splitList(list: string, separator: string | RegExp = ','): string[] {
  return list
    .split(separator)
    .map((item) => item.trim())
    .filter((item) => item !== '');
}

export function listOf<T>(item: ValueType<T>, expects: string): ValueType<T[]> {
  return {
    expects,
    parse(list) {
      const items = splitList(list).map(item.parse);
      return items.length > 0 && items.every((each) => each !== undefined) ? items : undefined;
    },
  };
}

const PUBLIC_PARAMETER = /^(user|ssl|sslmode|sslrootcert|sslcert|sslkey|currentSchema|ApplicationName)=/;

/** Works on the text, and hides whatever it doesn't know: URLs with odd passwords don't parse. */
function maskUrl(url: string): string {
  const [, scheme = '', place = '', query] =
    /^((?:[a-z]+:)+\/\/|jdbc:postgresql:)?([^?]*)(?:\?(.*))?$/is.exec(url) ?? [];
  if (scheme === '' || query?.includes('@') || /[;&=]/.test(place)) return scheme + MASK;
  const parameters = query?.split('&').map((each) => (PUBLIC_PARAMETER.test(each) ? each : MASK));
  return scheme + place.replace(/^.*@/s, `${MASK}@`) + (parameters ? `?${parameters.join('&')}` : '');
}

export function url(...schemes: string[]): ValueType<string> {
  return {
    expects: `a URL that starts with ${schemes.map((scheme) => `${scheme}://`).join(' or ')}`,
    mask: maskUrl,
    parse(value) {
      const scheme = schemes.find((each) => value.toLowerCase().startsWith(`${each}://`));
      if (!scheme) return undefined;
      if (!URL.canParse(value) || /[\s#]/.test(value) || /^[^@]*\/\/[^@]*[/?].*@/.test(value)) {
        throw new InvalidValue('is not a valid URL: check the port, and percent-encode any password');
      }
      return scheme + value.slice(scheme.length);
    },
  };
}

export const jdbcUrl: ValueType<string> = {
  expects: 'a URL that starts with jdbc:postgresql:',
  mask: maskUrl,
  parse: (value) => (value.startsWith('jdbc:postgresql:') ? value : undefined),
};
