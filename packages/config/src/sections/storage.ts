import { join } from 'node:path';
import type { Key } from '../keys/table.js';
import { readSmallFile } from '../properties.js';
import type {
  AzureCredentials,
  GcsCredentials,
  S3Credentials,
  S3Settings,
  StorageSettings,
} from '../settings.js';
import type { Values } from '../values.js';

const CLASS = 'inkless.storage.backend.class';
const S3 = 'inkless.storage.s3.';
const AWS = 'inkless.storage.aws.';
const GCS = 'inkless.storage.gcs.';
const AZURE = 'inkless.storage.azure.';

const PREFIXES_BY_KIND = [
  ['s3', S3],
  ['s3', AWS],
  ['gcs', GCS],
  ['azure', AZURE],
] as const;

export function storageSettings(values: Values, besideInkless: boolean): StorageSettings {
  switch (values.isSet(CLASS) ? values.get(CLASS) : impliedKind(values, besideInkless)) {
    case 's3':
      return s3Settings(values);
    case 'gcs':
      return {
        kind: 'gcs',
        bucket: values.required(`${GCS}bucket.name`, 'for GCS') ?? '',
        endpoint: values.get(`${GCS}endpoint.url`),
        credentials: gcsCredentials(values),
      };
    case 'azure':
      return {
        kind: 'azure',
        container: values.required(`${AZURE}container.name`, 'for Azure') ?? '',
        credentials: azureCredentials(values),
      };
    default:
      return { kind: 'directory', path: join(values.get('reader.data.dir'), 'objects') };
  }
}

function impliedKind(values: Values, besideInkless: boolean): StorageSettings['kind'] | undefined {
  const kinds = new Set(
    PREFIXES_BY_KIND.filter(([, prefix]) => values.setKeysUnder(prefix).length > 0).map(([kind]) => kind),
  );
  if (kinds.size === 1) return [...kinds][0];
  if (kinds.size > 1)
    values.fail(CLASS, `is required to choose among ${[...kinds].join(', ')}, whose keys are all set`);
  else if (besideInkless)
    values.fail(CLASS, "is required with an Inkless control plane: name the broker's S3, GCS or Azure store");
  else if (values.setKeysUnder('inkless.storage.').length > 0)
    values.fail(CLASS, 'is required when another inkless.storage key is set');
  return undefined;
}

/** Gives the first of the keys that is set, and refuses a second. */
function atMostOne<K extends Key>(values: Values, ...keys: K[]): K | undefined {
  const [first, second] = keys.filter((key) => values.isSet(key));
  if (second) values.fail(second, `cannot be set along with ${first}: keep one form of credentials`);
  return first;
}

function readablePath(
  values: Values,
  key: `${typeof AWS}credentials.file` | `${typeof GCS}credentials.path`,
): string {
  const path = values.get(key);
  if (path) values.attempt(key, () => readSmallFile(path));
  return path ?? '';
}

function s3Settings(values: Values): S3Settings {
  const endpoint = values.get(`${S3}endpoint.url`);
  const usesTls = !/^http:/i.test(endpoint ?? '');
  return {
    kind: 's3',
    bucket: values.required(`${S3}bucket.name`, 'for S3') ?? '',
    region: values.required(`${S3}region`, 'for S3') ?? '',
    endpoint,
    pathStyle: values.get(`${S3}path.style.access.enabled`),
    maxConnections: values.get(`${AWS}http.max.connections`),
    verifyCertificate: values.get(`${AWS}certificate.check.enabled`),
    verifyChecksums:
      values.get(`${AWS}checksum.check.enabled`) ??
      values.derive(`${AWS}checksum.check.enabled`, String(usesTls)) === 'true',
    credentials: s3Credentials(values),
  };
}

function s3Credentials(values: Values): S3Credentials {
  const staticKeys = [`${AWS}access.key.id`, `${AWS}secret.access.key`, `${AWS}session.token`] as const;
  const staticKey = staticKeys.find((key) => values.isSet(key)) ?? staticKeys[0];
  const form = atMostOne(values, staticKey, `${AWS}credentials.file`, `${AWS}credentials.provider.class`);
  const provider = values.get(`${AWS}credentials.provider.class`);
  if (provider === 'anonymous') return { kind: 'anonymous' };
  if (provider && provider !== 'default') return { kind: 'provider', provider };
  if (form === `${AWS}credentials.file`)
    return { kind: 'file', path: readablePath(values, `${AWS}credentials.file`) };
  if (form !== staticKey) return { kind: 'default' };
  return {
    kind: 'static',
    accessKeyId: values.required(`${AWS}access.key.id`, `along with ${staticKey}`) ?? '',
    secretAccessKey: values.required(`${AWS}secret.access.key`, `along with ${staticKey}`) ?? '',
    sessionToken: values.get(`${AWS}session.token`),
  };
}

function gcsCredentials(values: Values): GcsCredentials {
  const form = atMostOne(
    values,
    `${GCS}credentials.json`,
    `${GCS}credentials.path`,
    `${GCS}credentials.default`,
  );
  if (form === `${GCS}credentials.json`)
    return { kind: 'json', json: values.get(`${GCS}credentials.json`) ?? '' };
  if (form === `${GCS}credentials.path`)
    return { kind: 'file', path: readablePath(values, `${GCS}credentials.path`) };
  const useDefault = values.required(
    `${GCS}credentials.default`,
    `unless ${GCS}credentials.json or .path is set`,
  );
  return { kind: useDefault ? 'default' : 'anonymous' };
}

function azureCredentials(values: Values): AzureCredentials {
  if (values.isSet(`${AZURE}connection.string`)) {
    for (const other of ['account.name', 'account.key', 'sas.token', 'endpoint.url'] as const) {
      atMostOne(values, `${AZURE}connection.string`, `${AZURE}${other}`);
    }
    return { kind: 'connection-string', connectionString: values.get(`${AZURE}connection.string`) ?? '' };
  }
  const accountKey = values.get(`${AZURE}account.key`);
  const sasToken = values.get(`${AZURE}sas.token`);
  const needsNoName =
    !accountKey && values.isSet(`${AZURE}sas.token`) && values.isSet(`${AZURE}endpoint.url`);
  if (!needsNoName)
    values.required(
      `${AZURE}account.name`,
      'unless there is a connection string, or a SAS token with an endpoint URL',
    );
  const accountName = values.get(`${AZURE}account.name`) ?? '';
  const endpoint =
    values.get(`${AZURE}endpoint.url`) ??
    values.derive(`${AZURE}endpoint.url`, `https://${accountName}.blob.core.windows.net`);
  if (accountKey) return { kind: 'key', endpoint, accountName, accountKey };
  return sasToken
    ? { kind: 'sas', endpoint, sasToken: sasToken.replace(/^\?/, '') }
    : { kind: 'default', endpoint };
}
