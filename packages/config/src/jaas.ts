import { InvalidValue } from './problems.js';
import { oneOf, secret, type ValueType } from './value-types.js';

type LoginModule = Readonly<{ className: string; options: ReadonlyMap<string, string> }>;

const TOKEN = /\s+|\/\/.*|\/\*[\s\S]*?\*\/|(?<token>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[=;]|[^\s=;"']+)/gy;
const ESCAPES: Readonly<Record<string, string>> = { n: '\n', r: '\r', t: '\t', f: '\f', b: '\b' };

const NO_KERBEROS =
  'Hedgerow cannot log in with Kerberos: give it a PLAIN, SCRAM or OAUTHBEARER login, or a client certificate';
const mechanisms = oneOf('PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER');

export const saslMechanism: typeof mechanisms = {
  ...mechanisms,
  parse(text) {
    if (text.toUpperCase() === 'GSSAPI') throw new InvalidValue(`is GSSAPI, but ${NO_KERBEROS}`);
    return mechanisms.parse(text);
  },
};

export const jaas: ValueType<LoginModule> = {
  ...secret,
  expects: 'one JAAS entry: LoginModule required username="..." password="...";',
  parse(text) {
    const [className, flag = '', ...rest] = tokenise(text);
    if (!className || !/^(required|requisite|sufficient|optional)$/i.test(flag)) return undefined;
    if (className.endsWith('Krb5LoginModule'))
      throw new InvalidValue(`names Krb5LoginModule, but ${NO_KERBEROS}`);
    if (rest.at(-1) === ';') rest.pop();
    const options = new Map<string, string>();
    for (let at = 0; at < rest.length; at += 3) {
      const [name = '', equals, value] = rest.slice(at, at + 3);
      if (equals !== '=' || value === undefined || value === ';' || value === '=') return undefined;
      options.set(name, unquote(value));
    }
    return { className, options };
  },
};

function tokenise(text: string): string[] {
  const matches = [...text.matchAll(TOKEN)];
  if (matches.reduce((length, [match]) => length + match.length, 0) < text.length) {
    throw new InvalidValue(
      'has a quote that is never closed. In a file, write a quote within quotes as \\\\"',
    );
  }
  return matches.flatMap(({ groups }) => groups?.token ?? []);
}

function unquote(token: string): string {
  if (!/^["']/.test(token)) return token;
  return token.slice(1, -1).replace(/\\(.)/g, (_, escaped: string) => ESCAPES[escaped] ?? escaped);
}
