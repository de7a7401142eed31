import { ApiKey } from '../api-keys.js';
import { ProtocolError } from '../errors.js';
import { type Codec, compileStruct } from './compile.js';
import type { Decoded, Encodable, Fields } from './fields.js';

type Declaration<Request, Response> = Readonly<{
  minVersion: number;
  maxVersion: number;
  /** The first version with compact lengths and tagged fields. */
  flexibleSince: number;
  request: Request;
  response: Response;
}>;

export type VersionCodecs = Readonly<{ flexible: boolean; request: Codec; response: Codec }>;

export interface Api<Request extends Fields = Fields, Response extends Fields = Fields>
  extends Declaration<Request, Response> {
  readonly key: number;
  readonly name: string;
  /** Built on first use. Throws ProtocolError for a version outside the range. */
  codecs(version: number): VersionCodecs;
}

export type RequestOf<A extends Api> = Decoded<A['request']>;
export type ResponseOf<A extends Api> = Decoded<A['response']>;
export type RequestInputOf<A extends Api> = Encodable<A['request']>;
export type ResponseInputOf<A extends Api> = Encodable<A['response']>;

export function defineApi<Request extends Fields, Response extends Fields>(
  name: keyof typeof ApiKey,
  declaration: Declaration<Request, Response>,
): Api<Request, Response> {
  const { minVersion, maxVersion, flexibleSince, request, response } = declaration;
  const compiled: VersionCodecs[] = [];
  const compile = (version: number): VersionCodecs => {
    if (!(version >= minVersion && version <= maxVersion)) {
      throw new ProtocolError(`${name} version ${version} is outside ${minVersion} to ${maxVersion}`);
    }
    const dialect = { version, flexible: version >= flexibleSince };
    return {
      flexible: dialect.flexible,
      request: compileStruct(request, dialect),
      response: compileStruct(response, dialect),
    };
  };
  return {
    ...declaration,
    name,
    key: ApiKey[name],
    codecs: (version) => (compiled[version] ??= compile(version)),
  };
}
