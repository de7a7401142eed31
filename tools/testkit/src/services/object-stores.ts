import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from './eventually.js';
import { installConda, installOnce, QUICK_GO_BUILD, runTool } from './install.js';
import { type LaunchOptions, launch, type Service, usesContainers } from './launcher.js';
import { tempDir } from './paths.js';
import { acceptsConnections, answersOk, freePort, LOOPBACK } from './ports.js';
import { launchSeaweed } from './seaweed.js';

const BUCKET = 'hedgerow';
const BACKENDS = 'io.aiven.inkless.storage_backend';
const AZURITE_VERSION = '3.38.0';
const FAKE_GCS_VERSION = '1.56.1';

export interface ObjectStoreService extends Service {
  readonly port: number;
  /** `http://127.0.0.1:PORT`. */
  readonly endpoint: string;
  /** A bucket, or on Azure a container, that exists already. */
  readonly bucket: string;
  /** The `inkless.storage.*` keys that reach the bucket. */
  readonly properties: Record<string, string>;
  /** The same keys for reaching it through a proxy such as the slow store. */
  propertiesVia(endpoint: string): Record<string, string>;
}

function describeStore(
  service: Service,
  port: number,
  propertiesVia: (endpoint: string) => Record<string, string>,
): ObjectStoreService {
  const endpoint = `http://${LOOPBACK}:${port}`;
  return Object.assign(service, {
    port,
    endpoint,
    bucket: BUCKET,
    properties: propertiesVia(endpoint),
    propertiesVia,
  });
}

const S3_ACCESS = {
  region: 'us-east-1',
  credentials: { accessKeyId: 'test-access-key', secretAccessKey: 'test-secret-key' },
} as const;

export function s3Properties(endpoint: string): Record<string, string> {
  return {
    'inkless.storage.backend.class': `${BACKENDS}.s3.S3Storage`,
    'inkless.storage.s3.bucket.name': BUCKET,
    'inkless.storage.s3.region': S3_ACCESS.region,
    'inkless.storage.s3.endpoint.url': endpoint,
    'inkless.storage.s3.path.style.access.enabled': 'true',
    'inkless.storage.aws.access.key.id': S3_ACCESS.credentials.accessKeyId,
    'inkless.storage.aws.secret.access.key': S3_ACCESS.credentials.secretAccessKey,
  };
}

export type Minio = ObjectStoreService & typeof S3_ACCESS;

async function withS3Bucket(service: Service, port: number): Promise<Minio> {
  const store = Object.assign(describeStore(service, port, s3Properties), S3_ACCESS);
  const { CreateBucketCommand, S3Client } = await import('@aws-sdk/client-s3');
  const client = new S3Client({
    region: store.region,
    credentials: { ...store.credentials },
    endpoint: store.endpoint,
    forcePathStyle: true,
  });
  await eventually(() => client.send(new CreateBucketCommand({ Bucket: BUCKET })));
  client.destroy();
  return store;
}

export async function startSeaweed(options: LaunchOptions = {}): Promise<Minio> {
  const port = await freePort();
  return withS3Bucket(await launchSeaweed(port, S3_ACCESS.credentials, options), port);
}

export const installMinio = (): Promise<string> => installConda('minio-server', '>=2024');

/** MinIO's image is no longer published, so where services run in containers SeaweedFS takes its place. */
export async function startMinio({ local }: LaunchOptions = {}): Promise<Minio> {
  if (!local && (await usesContainers())) return startSeaweed();
  const port = await freePort();
  const home = tempDir('minio');
  const service = await launch({
    port,
    local: async () => ({
      program: join(await installMinio(), 'minio'),
      args: ['server', join(home, 'data'), `--address=${LOOPBACK}:${port}`, '--quiet'],
      env: {
        HOME: home,
        MINIO_ROOT_USER: S3_ACCESS.credentials.accessKeyId,
        MINIO_ROOT_PASSWORD: S3_ACCESS.credentials.secretAccessKey,
        MINIO_UPDATE: 'off',
        MINIO_CALLHOME_ENABLE: 'off',
        MINIO_BROWSER: 'off',
      },
    }),
    isReady: () => answersOk(`http://${LOOPBACK}:${port}/minio/health/cluster`),
  });
  return withS3Bucket(service, port);
}

const AZURE_ACCOUNT = { accountName: 'hedgerowtest', accountKey: btoa('test-account-key') } as const;

export type Azurite = ObjectStoreService & typeof AZURE_ACCOUNT & Readonly<{ connectionString: string }>;

export function installAzurite(): Promise<string> {
  return installOnce('azurite', AZURITE_VERSION, (cwd) => {
    mkdirSync(cwd);
    writeFileSync(join(cwd, 'package.json'), '{"private":true}');
    const quiet = ['--ignore-scripts', '--no-audit', '--no-fund', '--no-update-notifier'];
    return runTool('npm', ['install', '--prefix', cwd, ...quiet, `azurite@${AZURITE_VERSION}`], { cwd });
  });
}

export async function startAzurite({ local }: LaunchOptions = {}): Promise<Azurite> {
  const port = await freePort();
  const { accountName, accountKey } = AZURE_ACCOUNT;
  const env = { AZURITE_ACCOUNTS: `${accountName}:${accountKey}` };
  const flags = ['--blobPort', String(port), '--disableTelemetry', '--skipApiVersionCheck', '--silent'];
  const service = await launch({
    port,
    container: !local && {
      image: `mcr.microsoft.com/azure-storage/azurite:${AZURITE_VERSION}`,
      args: ['azurite-blob', '--blobHost', '0.0.0.0', ...flags],
      env,
    },
    local: async () => ({
      program: join(await installAzurite(), 'node_modules/.bin/azurite-blob'),
      args: ['--blobHost', LOOPBACK, '--location', tempDir('azurite'), ...flags],
      env,
    }),
    isReady: () => acceptsConnections(port),
  });
  const connectionStringVia = (endpoint: string): string =>
    `DefaultEndpointsProtocol=http;AccountName=${accountName};AccountKey=${accountKey};BlobEndpoint=${endpoint}/${accountName};`;
  const store = describeStore(service, port, (endpoint) => ({
    'inkless.storage.backend.class': `${BACKENDS}.azure.AzureBlobStorage`,
    'inkless.storage.azure.container.name': BUCKET,
    'inkless.storage.azure.connection.string': connectionStringVia(endpoint),
  }));
  const connectionString = connectionStringVia(store.endpoint);
  const { BlobServiceClient } = await import('@azure/storage-blob');
  await BlobServiceClient.fromConnectionString(connectionString).createContainer(BUCKET);
  return Object.assign(store, AZURE_ACCOUNT, { connectionString });
}

export function installFakeGcs(): Promise<string> {
  const module = `github.com/fsouza/fake-gcs-server@v${FAKE_GCS_VERSION}`;
  return installOnce('fake-gcs-server', FAKE_GCS_VERSION, (directory) =>
    runTool('go', ['install', ...QUICK_GO_BUILD.flags, module], {
      env: { GOBIN: directory, ...QUICK_GO_BUILD.env },
    }),
  );
}

export async function startFakeGcs({ local }: LaunchOptions = {}): Promise<ObjectStoreService> {
  const port = await freePort();
  const address = `${LOOPBACK}:${port}`;
  const flags = [
    '-scheme=http',
    `-port=${port}`,
    `-public-host=${address}`,
    `-external-url=http://${address}`,
    '-log-level=error',
  ];
  const service = await launch({
    port,
    container: !local && { image: `fsouza/fake-gcs-server:${FAKE_GCS_VERSION}`, args: flags },
    local: async () => ({
      program: join(await installFakeGcs(), 'fake-gcs-server'),
      args: [...flags, `-host=${LOOPBACK}`, `-filesystem-root=${tempDir('gcs')}`],
    }),
    isReady: () => answersOk(`http://${address}/storage/v1/b`),
  });
  const created = await fetch(`http://${address}/storage/v1/b`, {
    method: 'POST',
    body: JSON.stringify({ name: BUCKET }),
  });
  if (!created.ok) throw new Error(`fake-gcs-server made no bucket: ${await created.text()}`);
  return describeStore(service, port, (endpoint) => ({
    'inkless.storage.backend.class': `${BACKENDS}.gcs.GcsStorage`,
    'inkless.storage.gcs.bucket.name': BUCKET,
    'inkless.storage.gcs.endpoint.url': endpoint,
    'inkless.storage.gcs.credentials.default': 'false',
  }));
}
