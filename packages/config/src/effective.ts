import type { KeySpec } from './keys/key.js';
import { BROKER_OWN_KEYS } from './keys/network.js';
import { KEY_NAMES, KEYS } from './keys/table.js';
import { formatOrigin } from './problems.js';
import type { Values } from './values.js';

export type EffectiveSetting = Readonly<{
  key: string;
  /** With secrets masked. `null` when the key has neither a value nor a default. */
  value: string | null;
  /** `default`, `--override`, the file and line, or the variable, as in `$KAFKA_READER_LOG_LEVEL`. */
  source: string;
  /** SIGHUP applies a change without a restart. */
  reloads: boolean;
}>;

/** Kept apart, so that a changed secret is noticed yet printing a setting can't reveal it. */
const unmasked = new WeakMap<EffectiveSetting, string | undefined>();

/** The broker's own keys are left out: what they decide shows under the `reader.` keys. */
export function listEffective(values: Values): EffectiveSetting[] {
  return KEY_NAMES.filter((key) => !(key in BROKER_OWN_KEYS)).map((key) => {
    const { type, reloads = false }: KeySpec = KEYS[key];
    const origin = values.entries.get(key)?.origin;
    const text = values.textOf(key);
    const value = text && type.mask ? type.mask(text) : (text ?? null);
    const setting = { key, value, source: origin ? formatOrigin(origin) : 'default', reloads };
    unmasked.set(setting, text);
    return setting;
  });
}

/** The keys whose values differ between two loads, and which SIGHUP can't apply. */
export function keysNeedingRestart(
  before: readonly EffectiveSetting[],
  after: readonly EffectiveSetting[],
): string[] {
  const textOf = (setting: EffectiveSetting): string | null => unmasked.get(setting) ?? setting.value;
  const earlier = new Map(before.map((setting) => [setting.key, textOf(setting)]));
  return after
    .filter((setting) => !setting.reloads && earlier.get(setting.key) !== textOf(setting))
    .map(({ key }) => key);
}
