/** `DEFAULT`, or `RULE:pattern/replacement/` with an optional `L` or `U`. A backslash escapes a slash. */
const RULE = /DEFAULT|RULE:((?:\\.|[^\\/])*)\/((?:\\.|[^\\/])*)\/([LU]?)/g;

export type PrincipalMapping = (subject: string) => string;

function compileRule([, pattern, replacement = '', letterCase]: RegExpExecArray): (
  subject: string,
) => string | null {
  if (pattern === undefined) return (subject) => subject;
  // Java takes a flag in the pattern, writes `$0` for the whole match, and escapes with a backslash.
  const source = pattern.replace(/^\(\?i\)/, '');
  const flags = source === pattern ? '' : 'i';
  const template = replacement.replace(/\\(.)|\$0/g, (_, escaped?: string) =>
    escaped === undefined ? '$&' : escaped.replace('$', '$$$$'),
  );
  const [whole, each] = [new RegExp(`^(?:${source})$`, flags), new RegExp(source, `${flags}g`)];
  return (subject) => {
    if (!whole.test(subject)) return null;
    const name = subject.replace(each, template);
    return letterCase === 'L' ? name.toLowerCase() : letterCase === 'U' ? name.toUpperCase() : name;
  };
}

/**
 * The user that a broker's `ssl.principal.mapping.rules` make of a subject (KIP-371). It picks a quota, and never
 * a right. Throws for a pattern that only Java can read.
 */
export function principalMapping(rules: string): PrincipalMapping {
  const compiled = [...rules.matchAll(RULE)].map(compileRule);
  return (subject) => compiled.reduce<string | null>((name, rule) => name ?? rule(subject), null) ?? subject;
}
