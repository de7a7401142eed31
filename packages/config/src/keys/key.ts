import type { ValueType } from '../value-types.js';

export type KeySpec<T = unknown> = Readonly<{
  type: ValueType<T>;
  /** As it would be written in a file. */
  default?: string | number | boolean;
  /** For the reference page, when the default depends on other keys. */
  defaultNote?: string;
  /** Inkless's own default, where ours differs. */
  inkless?: string | number;
  /** SIGHUP applies a change without a restart. */
  reloads?: boolean;
  doc: string;
}>;

export type KeyGroup = Readonly<Record<string, KeySpec>>;

type Prefixed<Prefix extends string, Group> = {
  [Key in keyof Group & string as `${Prefix}${Key}`]: Group[Key];
};

export function prefixed<Prefix extends string, Group extends KeyGroup>(
  prefix: Prefix,
  group: Group,
  shared: Pick<KeySpec, 'reloads'> = {},
): Prefixed<Prefix, Group> {
  const entries = Object.entries(group).map(([key, spec]) => [prefix + key, { ...spec, ...shared }]);
  return Object.fromEntries(entries) as Prefixed<Prefix, Group>;
}
