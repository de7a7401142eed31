import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import * as protocol from '@hedgerow/protocol';
import { kafkaJars } from '@hedgerow/testkit/services';

const APIS = Object.values(protocol).filter((value) => typeof value === 'object' && 'codecs' in value);
/** Only the dev broker decodes these, and it stops at the versions that it implements. */
const CAPPED = [
  'OffsetCommit',
  'OffsetFetch',
  'DescribeGroups',
  'ListGroups',
  'DeleteGroups',
  'DescribeLogDirs',
];

const definitions = new Map();

beforeAll(async () => {
  const jar = (await kafkaJars()).find((path) => /^kafka-clients-[\d.]+\.jar$/.test(basename(path)));
  const directory = mkdtempSync(join(tmpdir(), 'kafka-messages-'));
  execFileSync('jar', ['xf', jar, 'common/message'], { cwd: directory });
  const folder = join(directory, 'common/message');
  for (const file of readdirSync(folder).filter((name) => /(Request|Response)\.json$/.test(name))) {
    const definition = JSON.parse(readFileSync(join(folder, file), 'utf8').replace(/^\s*\/\/.*$/gm, ''));
    definitions.set(definition.name, definition);
  }
  rmSync(directory, { recursive: true });
}, 600_000);

/** Kafka writes ranges as `3`, `3+`, `3-5` or `none`. */
function bounds(range = 'none') {
  const [first, last = first] = range.replace('+', '-Infinity').split('-').map(Number);
  return { first, last };
}

function includes(range, version) {
  return bounds(range).first <= version && version <= bounds(range).last;
}

function theirDefault({ type, default: value }) {
  if (value === 'null') return null;
  if (type === 'bool') return String(value) === 'true';
  if (type === 'int64') return BigInt(value ?? 0);
  if (type.startsWith('int')) return Number(value ?? 0);
  return { string: value ?? '', uuid: protocol.ZERO_UUID }[type];
}

function theirLayout(fields, version) {
  return fields
    .filter((field) => includes(field.versions, version))
    .map((field) => ({
      name: field.name[0].toLowerCase() + field.name.slice(1),
      list: field.type.startsWith('[]'),
      type: field.fields ? theirLayout(field.fields, version) : field.type.replace('[]', ''),
      nullable: field.type !== 'records' && includes(field.nullableVersions, version),
      tag: includes(field.taggedVersions, version) ? Number(field.tag) : undefined,
      // Where Kafka states no default, we may choose one that lets an encoder leave the field out.
      ...(field.default !== undefined && { default: theirDefault(field) }),
    }));
}

function ourLayout(fields, version) {
  return Object.entries(fields)
    .filter(([, { spec }]) => spec.since <= version && version <= spec.until)
    .map(([name, { spec }]) => {
      const type = spec.type.element?.type ?? spec.type;
      return {
        name,
        list: spec.type.kind === 'array',
        type: type.fields ? ourLayout(type.fields, version) : type.kind,
        nullable: version >= spec.nullableSince,
        tag: spec.tag,
        default: spec.defaultValue,
      };
    });
}

describe.each(APIS)('$name', (api) => {
  it('reaches the newest stable version, unless it is capped', () => {
    const { validVersions, latestVersionUnstable } = definitions.get(`${api.name}Request`);
    const newest = bounds(validVersions).last - (latestVersionUnstable ? 1 : 0);
    expect(api.maxVersion >= newest || CAPPED.includes(api.name)).toBe(true);
  });

  it.each(['Request', 'Response'])("has Kafka's %s layout in every version that both know", (direction) => {
    const definition = definitions.get(api.name + direction);
    const first = Math.max(api.minVersion, bounds(definition.validVersions).first);
    const last = Math.min(api.maxVersion, bounds(definition.validVersions).last);
    expect(first).toBeLessThanOrEqual(last);
    for (let version = first; version <= last; version++) {
      expect({
        version,
        flexible: api.codecs(version).flexible,
        fields: ourLayout(api[direction.toLowerCase()], version),
      }).toMatchObject({
        version,
        flexible: includes(definition.flexibleVersions, version),
        fields: theirLayout(definition.fields, version),
      });
    }
  });
});

it("lists all of Kafka's API keys", () => {
  const requests = [...definitions.values()].filter(({ type }) => type === 'request');
  expect(protocol.ApiKey).toMatchObject(
    Object.fromEntries(requests.map(({ name, apiKey }) => [name.replace(/Request$/, ''), apiKey])),
  );
});
