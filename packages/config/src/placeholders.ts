import { isAbsolute, join, relative, resolve } from 'node:path';
import { InvalidValue } from './problems.js';
import { parseProperties, readSmallFile } from './properties.js';
import { splitList } from './value-types.js';

export type Environment = Readonly<Record<string, string | undefined>>;

/** The text of another key, as written. */
type Lookup = (key: string) => string | undefined;

const PLACEHOLDER = /\$\{([^{}:]*):([^{}]*)\}/g;
const SHELL_VARIABLE = /\$\{[A-Z_][A-Z0-9_]*(?::-[^{}]*)?\}/;
const KAFKA_PROVIDERS = 'org.apache.kafka.common.config.provider';

const PROVIDERS: ReadonlyMap<string, string> = new Map([
  [`${KAFKA_PROVIDERS}.EnvVarConfigProvider`, 'env'],
  [`${KAFKA_PROVIDERS}.FileConfigProvider`, 'file'],
  [`${KAFKA_PROVIDERS}.DirectoryConfigProvider`, 'dir'],
]);

export const hasPlaceholder = (text: string): boolean => text.includes('${');

/** Kafka leaves what it can't resolve in place, to be sent as a password. We refuse it. */
export function resolvePlaceholders(text: string, lookup: Lookup, env: Environment): string {
  if (SHELL_VARIABLE.test(text)) {
    throw new InvalidValue('holds a shell variable that nothing has replaced: write ${env:NAME}');
  }
  return text.replace(PLACEHOLDER, (_, alias: string, argument: string) => {
    const className = lookup(`config.providers.${alias}.class`);
    const parameter = (name: string): string | undefined => lookup(`config.providers.${alias}.param.${name}`);
    const provider = className === undefined ? alias : PROVIDERS.get(className);
    if (provider === 'env')
      return fromEnvironment(argument.replace(/^:/, ''), env, parameter('allowlist.pattern'));
    if (provider === 'file' || provider === 'dir')
      return fromFile(provider, argument, parameter('allowed.paths'));
    const cause = className
      ? `needs the provider ${className}, which only a JVM can load`
      : 'names an unknown provider';
    throw new InvalidValue(`${cause}: use \${env:NAME}, \${file:PATH:KEY} or \${dir:PATH:FILE}`);
  });
}

function fromEnvironment(name: string, env: Environment, allowlist: string | undefined): string {
  if (allowlist !== undefined && !matchesWhole(allowlist, name)) {
    throw new InvalidValue(`needs the environment variable ${name}, which allowlist.pattern does not allow`);
  }
  const value = env[name];
  if (typeof value !== 'string')
    throw new InvalidValue(`needs the environment variable ${name}, which is not set`);
  return value;
}

function matchesWhole(pattern: string, name: string): boolean {
  try {
    return new RegExp(`^(?:${pattern})$`).test(name);
  } catch {
    throw new InvalidValue("its provider's allowlist.pattern is not a regular expression that Node can read");
  }
}

function fromFile(provider: 'file' | 'dir', argument: string, allowedPaths: string | undefined): string {
  const [, place, key] = /^((?:[A-Za-z]:[\\/])?[^:]+):(.+)$/.exec(argument) ?? [];
  if (!place || !key)
    throw new InvalidValue(`has a placeholder that is not of the form \${${provider}:PATH:NAME}`);
  const path = resolve(provider === 'dir' ? join(place, key) : place);
  if (allowedPaths && !splitList(allowedPaths).some((allowed) => isWithin(allowed, path))) {
    throw new InvalidValue(`needs ${path}, which is outside allowed.paths`);
  }
  // Kafka's providers read UTF-8, unlike the broker itself.
  const contents = new TextDecoder().decode(readSmallFile(path));
  const value = provider === 'dir' ? contents : parseProperties(contents).get(key);
  if (value === undefined) throw new InvalidValue(`needs the key ${key}, which is not in ${path}`);
  return value;
}

function isWithin(directory: string, path: string): boolean {
  const way = relative(directory, path);
  return !/^\.\.([\\/]|$)/.test(way) && !isAbsolute(way);
}
