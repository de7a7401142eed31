import { isKey } from './keys/table.js';
import type { Environment } from './placeholders.js';

const VARIABLE = /^KAFKA_(INKLESS|READER)_/;
const SEPARATORS: Readonly<Record<string, string>> = { _: '.', __: '_', ___: '-' };
/** What Kubernetes sets in every pod for a Service called `kafka-reader`, `kafka-inkless-0` or the like. */
const SERVICE_LINK = /_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_(TCP|UDP|SCTP)(_\w+)?)?)$/;

/** The key that a `KAFKA_INKLESS_*` or `KAFKA_READER_*` name stands for in Kafka's Docker image. Other names stay. */
export function keyFor(name: string): string {
  if (!VARIABLE.test(name)) return name;
  return name
    .slice('KAFKA_'.length)
    .toLowerCase()
    .replace(/_{1,3}/g, (run) => SEPARATORS[run] ?? run);
}

/** The variables that are meant as settings. One that a placeholder in `texts` names is only that, unless it is a key. */
export function settingVariables(env: Environment, texts: readonly string[]): [name: string, text: string][] {
  const hasOtherUse = (name: string): boolean =>
    SERVICE_LINK.test(name) || texts.some((text) => text.includes(`:${name}}`));
  return Object.entries(env).flatMap(([name, text]) =>
    text !== undefined && VARIABLE.test(name) && (isKey(keyFor(name)) || !hasOtherUse(name))
      ? [[name, text]]
      : [],
  );
}
