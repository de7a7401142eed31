import * as messages from '../messages/index.js';
import type { Api } from '../schema/api.js';
import type { FieldSpec, Fields } from '../schema/fields.js';

export const APIS: Api[] = Object.values(messages).filter((value) => 'codecs' in value);

/** A whole number from 0 up to, but not including, `bound`. */
export type Random = (bound: number) => number;

export function seeded(seed: number): Random {
  let state = seed;
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}

export function versionsOf(api: Api): number[] {
  return Array.from({ length: api.maxVersion - api.minVersion + 1 }, (_, i) => api.minVersion + i);
}

export function unframed(slices: readonly Buffer[]): Buffer {
  return Buffer.concat(slices).subarray(4);
}

function randomBytes(random: Random, length: number): Buffer {
  return Buffer.from(Array.from({ length }, () => random(256)));
}

function sampleField(spec: FieldSpec, version: number, random: Random): unknown {
  if (version < spec.since || version > spec.until) return spec.defaultValue;
  if (version >= spec.nullableSince && random(4) === 0) return null;
  const { type } = spec;
  switch (type.kind) {
    case 'bool':
      return random(2) === 1;
    case 'int8':
      return randomBytes(random, 1).readInt8();
    case 'int16':
      return randomBytes(random, 2).readInt16BE();
    case 'int32':
      return randomBytes(random, 4).readInt32BE();
    case 'int64':
      return randomBytes(random, 8).readBigInt64BE();
    case 'float64':
      return random(1000) / 8;
    case 'uuid':
      return [4, 2, 2, 2, 6].map((length) => randomBytes(random, length).toString('hex')).join('-');
    case 'string':
      return 'aé🌳'.repeat(random(25));
    case 'bytes':
      return randomBytes(random, random(10));
    case 'records':
      return random(3) === 0 ? [] : [randomBytes(random, 1 + random(10))];
    case 'array':
      return Array.from({ length: random(3) }, () => sampleField(type.element, version, random));
    case 'struct':
      return sample(type.fields, version, random);
  }
}

/** A message with a random value in every field that the version has. */
export function sample(fields: Fields, version: number, random: Random): Record<string, unknown> {
  const entries = Object.entries(fields).map(([name, { spec }]) => [
    name,
    sampleField(spec, version, random),
  ]);
  return Object.fromEntries(entries);
}

const HOSTILE_LENGTHS = [
  '7fffffff',
  'ffffffff',
  '80000000',
  'ffffffff0f',
  'ffffffff07',
  '7fff',
  '00',
  'ffffffffffff',
];

/** A damaged copy: flipped bits, extreme lengths, cuts and insertions. */
export function mutate(original: Buffer, random: Random): Buffer {
  let bytes = Buffer.from(original);
  for (let edits = 1 + random(3); edits > 0 && bytes.length > 0; edits--) {
    const at = random(bytes.length);
    const kind = random(6);
    if (kind < 2) bytes[at] ^= 1 << random(8);
    else if (kind < 4) bytes.write(HOSTILE_LENGTHS[random(HOSTILE_LENGTHS.length)], at, 'hex');
    else if (kind < 5) bytes = bytes.subarray(0, at);
    else
      bytes = Buffer.concat([bytes.subarray(0, at), randomBytes(random, 1 + random(8)), bytes.subarray(at)]);
  }
  return bytes;
}
