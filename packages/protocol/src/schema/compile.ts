import { ProtocolError } from '../errors.js';
import { type FieldSpec, type Fields, NO_ELEMENTS, type UnknownTag } from './fields.js';
import type { WireReader } from './wire-reader.js';
import { totalBytes, WireWriter } from './wire-writer.js';

/** Reads and writes one field in one version. The declaration's types vouch for `T`. */
export interface Codec<T = unknown> {
  read(reader: WireReader): T;
  write(writer: WireWriter, value: T): void;
}

export type Dialect = Readonly<{ version: number; flexible: boolean }>;

type Struct = Record<string, unknown> & { unknownTags?: UnknownTag[] };
type Member = Readonly<{ name: string; spec: FieldSpec; codec: Codec }>;

const LONGEST_STRING_BYTES = 0x7fff;

const FIXED = {
  bool: { read: (r) => r.int8() !== 0, write: (w, value: boolean) => w.int8(value ? 1 : 0) },
  int8: { read: (r) => r.int8(), write: (w, value: number) => w.int8(value) },
  int16: { read: (r) => r.int16(), write: (w, value: number) => w.int16(value) },
  int32: { read: (r) => r.int32(), write: (w, value: number) => w.int32(value) },
  int64: { read: (r) => r.int64(), write: (w, value: bigint) => w.int64(value) },
  float64: { read: (r) => r.float64(), write: (w, value: number) => w.float64(value) },
  uuid: { read: (r) => r.uuid(), write: (w, value: string) => w.uuid(value) },
} satisfies Record<string, Codec>;

const compactLength: Codec<number> = {
  read: (r) => r.unsignedVarint() - 1,
  write: (w, length) => w.unsignedVarint(length + 1),
};

function checkStringBytes(bytes: number): number {
  if (bytes > LONGEST_STRING_BYTES) throw new ProtocolError(`A string of ${bytes} bytes is too long`);
  return bytes;
}

export function compileField(name: string, spec: FieldSpec, dialect: Dialect): Codec {
  const { type } = spec;
  const wideOrShort = type.kind === 'string' ? FIXED.int16 : FIXED.int32;
  const length: Codec<number> = dialect.flexible ? compactLength : wideOrShort;
  const allowNull = (): null => {
    if (dialect.version >= spec.nullableSince) return null;
    throw new ProtocolError(`${name} cannot be null in version ${dialect.version}`);
  };
  const sized = <T>(read: (r: WireReader, size: number) => T, write: Codec<T>['write']): Codec<T | null> => ({
    read(r) {
      const size = length.read(r);
      return size === -1 ? allowNull() : read(r, size);
    },
    write(w, value) {
      if (value === null) length.write(w, allowNull() ?? -1);
      else write(w, value);
    },
  });

  switch (type.kind) {
    case 'string':
      return sized<string>(
        (r, size) => r.text(checkStringBytes(size)),
        (w, value) => {
          const size = checkStringBytes(Buffer.byteLength(value));
          length.write(w, size);
          w.text(value, size);
        },
      );
    case 'bytes':
      return sized<Buffer>(
        (r, size) => r.slice(size),
        (w, value) => {
          length.write(w, value.length);
          w.slice(value);
        },
      );
    case 'records':
      return {
        read(r): readonly Buffer[] {
          const size = length.read(r);
          return size === 0 || size === -1 ? NO_ELEMENTS : [r.slice(size)];
        },
        write(w, slices: readonly Buffer[]): void {
          length.write(w, totalBytes(slices));
          for (const slice of slices) w.slice(slice);
        },
      };
    case 'array': {
      const element = compileField(name, type.element, dialect);
      return sized<unknown[]>(
        (r, count) => {
          r.admit(count);
          const values = new Array<unknown>(count); // Grown by `push`, a list of one would have room for 17.
          for (let index = 0; index < count; index++) values[index] = element.read(r);
          return values;
        },
        (w, values) => {
          length.write(w, values.length);
          for (const value of values) element.write(w, value);
        },
      );
    }
    case 'struct': {
      const struct = compileStruct(type.fields, dialect);
      if (dialect.version < spec.nullableSince) return struct;
      // A struct that may be null follows one byte that says whether it is (KIP-893).
      return {
        read: (r) => (r.int8() < 0 ? null : struct.read(r)),
        write(w, value) {
          w.int8(value === null ? -1 : 1);
          if (value !== null) struct.write(w, value);
        },
      };
    }
    default:
      return FIXED[type.kind];
  }
}

export function compileStruct(fields: Fields, dialect: Dialect): Codec {
  const members = Object.entries(fields).map(
    ([name, { spec }]): Member => ({ name, spec, codec: compileField(name, spec, dialect) }),
  );
  const present = members.filter(
    ({ spec }) => spec.since <= dialect.version && dialect.version <= spec.until,
  );
  const inline = present.filter(({ spec }) => spec.tag === undefined);
  const tagged = new Map(
    present.flatMap((m) => (m.spec.tag === undefined ? [] : [[m.spec.tag, m] as const])),
  );

  // Generated, so that each struct is one object literal with fixed property names and V8 can inline its
  // fields: a loop over members is several times slower. Only declarations reach this text, never input.
  const constants = members.map(
    ({ name }, i) => `${name}Codec = m[${i}].codec, ${name}Default = m[${i}].spec.defaultValue`,
  );
  const reads = members.map((m) => `${m.name}: ${m.name}${inline.includes(m) ? 'Codec.read(r)' : 'Default'}`);
  const writes = inline.map(
    ({ name }) => `${name}Codec.write(w, v.${name} === undefined ? ${name}Default : v.${name});`,
  );
  const anyTag = [...tagged.values()].map(
    ({ name }) => ` || (v.${name} !== undefined && v.${name} !== ${name}Default)`,
  );
  const source = `const ${constants.join(', ')};
    return {
      read(r) {
        const v = { ${reads.join(', ')} };
        ${dialect.flexible ? 'readTags(r, v, tagged);' : ''}
        return v;
      },
      write(w, v) {
        ${writes.join('\n')}
        ${dialect.flexible ? `if (v.unknownTags${anyTag.join('')}) writeTags(w, v, tagged); else w.int8(0);` : ''}
      },
    };`;
  return new Function('m', 'tagged', 'readTags', 'writeTags', source)(members, tagged, readTags, writeTags);
}

function readTags(reader: WireReader, struct: Struct, tagged: ReadonlyMap<number, Member>): void {
  const count = reader.unsignedVarint();
  reader.admit(count);
  for (let i = 0; i < count; i++) {
    const tag = reader.unsignedVarint();
    const size = reader.unsignedVarint();
    const member = tagged.get(tag);
    if (member) {
      const end = reader.position + size;
      struct[member.name] = member.codec.read(reader);
      if (reader.position !== end) throw new ProtocolError(`${member.name} does not match its tagged size`);
    } else {
      struct.unknownTags ??= [];
      struct.unknownTags.push({ tag, data: Buffer.from(reader.slice(size)) }); // It may outlive its frame.
    }
  }
}

function isDefault(value: unknown, { type, defaultValue }: FieldSpec): boolean {
  if (value === undefined || value === defaultValue) return true;
  if (type.kind === 'array') return Array.isArray(value) && value.length === 0;
  if (type.kind !== 'struct') return false;
  const struct = value as Struct;
  return (
    !struct.unknownTags && Object.entries(type.fields).every(([name, f]) => isDefault(struct[name], f.spec))
  );
}

function writeTags(writer: WireWriter, struct: Struct, tagged: ReadonlyMap<number, Member>): void {
  const tags = [...(struct.unknownTags ?? [])];
  for (const [tag, { name, spec, codec }] of tagged) {
    if (isDefault(struct[name], spec)) continue;
    const nested = new WireWriter();
    codec.write(nested, struct[name]);
    tags.push({ tag, data: Buffer.concat(nested.finish()) });
  }
  writer.unsignedVarint(tags.length);
  for (const { tag, data } of tags.sort((a, b) => a.tag - b.tag)) {
    writer.unsignedVarint(tag);
    writer.unsignedVarint(data.length);
    writer.slice(data);
  }
}
