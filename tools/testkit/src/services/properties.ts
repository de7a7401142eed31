import { writeFileSync } from 'node:fs';

/** A key whose value is `undefined` is left out, which is how a caller removes a default. */
export type Properties = Readonly<Record<string, string | number | boolean | undefined>>;

export function writeProperties(file: string, properties: Properties): void {
  const lines = Object.entries(properties)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${key}=${String(value).replaceAll('\\', '\\\\').replaceAll('\n', '\\n')}\n`);
  // A broker reads its file as Latin-1.
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  writeFileSync(file, lines.join('').replace(/[\u0080-\uffff]/g, escaped));
}
