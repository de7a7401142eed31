import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ConfigError, type LoadOptions, loadConfig } from '../index.js';

export const scratch = mkdtempSync(join(tmpdir(), 'hedgerow-config-'));
afterAll(() => rmSync(scratch, { recursive: true }));

type Contents = Buffer | string | Record<string, string | number | boolean>;

export function write(name: string, contents: Contents) {
  const path = join(scratch, name);
  const isRaw = typeof contents === 'string' || Buffer.isBuffer(contents);
  writeFileSync(
    path,
    isRaw
      ? contents
      : Object.entries(contents)
          .map(([key, value]) => `${key}=${value}\n`)
          .join(''),
  );
  return path;
}

export function load(contents: Contents, options: Partial<LoadOptions> = {}) {
  return loadConfig({
    file: write('server.properties', contents),
    overrides: [],
    command: 'check',
    env: {},
    ...options,
  });
}

export function refusal(contents: Contents, options: Partial<LoadOptions> = {}) {
  try {
    load(contents, options);
  } catch (error) {
    if (error instanceof ConfigError) return error;
    throw error;
  }
  throw new Error('The configuration was accepted');
}

/** The one problem with a file, as `key: message`. */
export function problem(contents: Contents, options: Partial<LoadOptions> = {}) {
  const { problems } = refusal(contents, options);
  expect(problems).toHaveLength(1);
  return `${problems[0].key}: ${problems[0].message}`;
}

export const S3 = { 'inkless.storage.s3.bucket.name': 'logs', 'inkless.storage.s3.region': 'eu-west-1' };

export const POSTGRES = {
  'inkless.control.plane.connection.string': 'jdbc:postgresql://db/inkless',
  'inkless.control.plane.username': 'reader',
};
