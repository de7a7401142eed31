export const ZERO_UUID = '00000000-0000-0000-0000-000000000000';

export type Primitive =
  'bool' | 'int8' | 'int16' | 'int32' | 'int64' | 'float64' | 'uuid' | 'string' | 'bytes' | 'records';

export type FieldType =
  | Readonly<{ kind: Primitive }>
  | Readonly<{ kind: 'array'; element: FieldSpec }>
  | Readonly<{ kind: 'struct'; fields: Fields }>;

export type FieldSpec = Readonly<{
  type: FieldType;
  /** What the field decodes to in a version that lacks it. */
  defaultValue: unknown;
  since: number;
  until: number;
  nullableSince: number;
  tag?: number;
}>;

/** A declaration. `Out` is what decoding yields; `In` is what encoding takes, with `undefined` if optional. */
export class Field<Out, In = Out> {
  declare readonly types?: { out: Out; in: In };
  readonly spec: FieldSpec;

  constructor(spec: FieldSpec) {
    this.spec = spec;
  }

  since(version: number): Field<Out, In | undefined> {
    return new Field({ ...this.spec, since: version });
  }

  until(version: number): Field<Out, In | undefined> {
    return new Field({ ...this.spec, until: version });
  }

  /** A tagged field is left off the wire while it has its default value. */
  tag(tag: number): Field<Out, In | undefined> {
    return new Field({ ...this.spec, tag });
  }

  default(defaultValue: Out): Field<Out, In | undefined> {
    return new Field({ ...this.spec, defaultValue });
  }

  nullable(sinceVersion = 0): Field<Out | null, In | null> {
    return new Field({ ...this.spec, nullableSince: sinceVersion });
  }
}

export type Fields = Readonly<Record<string, Field<unknown, unknown>>>;

/** A tagged field that the declaration lacks, kept so that a re-encoded message loses nothing. */
export type UnknownTag = Readonly<{ tag: number; data: Buffer }>;

type OutOf<F extends Field<unknown, unknown>> = NonNullable<F['types']>['out'];
type InOf<F extends Field<unknown, unknown>> = NonNullable<F['types']>['in'];
type Flat<T> = { [K in keyof T]: T[K] } & {};
type Extras = { unknownTags?: readonly UnknownTag[] };

export type Decoded<F extends Fields> = Flat<{ -readonly [K in keyof F]: OutOf<F[K]> } & Extras>;

export type Encodable<F extends Fields> = Flat<
  { [K in keyof F as undefined extends InOf<F[K]> ? never : K]: InOf<F[K]> } & {
    [K in keyof F as undefined extends InOf<F[K]> ? K : never]?: InOf<F[K]>;
  } & Extras
>;

function field<Out, In = Out>(type: FieldType, defaultValue: unknown): Field<Out, In> {
  const never = Number.POSITIVE_INFINITY;
  return new Field({ type, defaultValue, since: 0, until: never, nullableSince: never });
}

/** Defaults are shared between messages, hence frozen. */
export const NO_ELEMENTS: readonly never[] = Object.freeze([]);

export const bool = field<boolean>({ kind: 'bool' }, false);
export const int8 = field<number>({ kind: 'int8' }, 0);
export const int16 = field<number>({ kind: 'int16' }, 0);
export const int32 = field<number>({ kind: 'int32' }, 0);
export const int64 = field<bigint>({ kind: 'int64' }, 0n);
export const float64 = field<number>({ kind: 'float64' }, 0);
export const uuid = field<string>({ kind: 'uuid' }, ZERO_UUID);
export const string = field<string>({ kind: 'string' }, '');
export const bytes = field<Buffer>({ kind: 'bytes' }, Buffer.alloc(0));
/** Null decodes to no slices and is never written, since librdkafka rejects it. */
export const records = field<readonly Buffer[]>({ kind: 'records' }, NO_ELEMENTS).default(NO_ELEMENTS);

export function array<Out, In>(element: Field<Out, In>): Field<Out[], readonly In[]> {
  return field({ kind: 'array', element: element.spec }, NO_ELEMENTS);
}

export function struct<F extends Fields>(fields: F): Field<Decoded<F>, Encodable<F>> {
  const defaults = Object.entries(fields).map(([name, { spec }]) => [name, spec.defaultValue]);
  return field({ kind: 'struct', fields }, Object.freeze(Object.fromEntries(defaults)));
}

/** An array of structs. */
export function list<F extends Fields>(fields: F): Field<Decoded<F>[], readonly Encodable<F>[]> {
  return array(struct(fields));
}
