import { writeFileSync } from 'node:fs';

/** A key whose value is `undefined` is left out, which is how a caller removes a default. */
export type Properties = Readonly<Record<string, string | number | boolean | undefined>>;

export function writeProperties(file: string, properties: Properties): void {
  const lines = Object.entries(properties)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${key}=${String(value).replaceAll('\\', '\\\\').replaceAll('\n', '\\n')}\n`);
  writeFileSync(file, lines.join(''));
}
