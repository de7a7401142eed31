import { join } from 'node:path';
import { installConda } from './install.js';
import { type LaunchOptions, launch, type Service } from './launcher.js';
import { tempDir } from './paths.js';
import { answersOk, freePort, LOOPBACK } from './ports.js';

/** The Compose stack runs the same image. */
export const SEAWEED_IMAGE = 'chrislusf/seaweedfs:4.18';

const INNER_PORTS = ['master.port', 'volume.port', 'filer.port'].flatMap((flag) => [flag, `${flag}.grpc`]);

export const installSeaweed = (): Promise<string> => installConda('seaweedfs', '>=4.18');

/** All parts of SeaweedFS in one process, with its S3 gateway on `port`. */
export async function launchSeaweed(
  port: number,
  credentials: Readonly<{ accessKeyId: string; secretAccessKey: string }>,
  { local }: LaunchOptions,
): Promise<Service> {
  const env = {
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
  };
  const args = [
    'server',
    `-ip=${LOOPBACK}`,
    '-master.telemetry=false',
    '-master.peers=none',
    '-master.volumePreallocate=false',
    '-volume.max=100',
    '-volume.preStopSeconds=0',
    '-s3',
    `-s3.port=${port}`,
    '-s3.port.iceberg=0',
  ];
  for (const flag of [...INNER_PORTS, 's3.port.grpc']) args.push(`-${flag}=${await freePort()}`);
  return launch({
    port,
    container: !local && { image: SEAWEED_IMAGE, args: [...args, '-s3.ip.bind=0.0.0.0'], env },
    local: async () => {
      const cwd = tempDir('seaweed');
      const sockets = ['filer', 's3'].map((part) => `-${part}.localSocket=${join(cwd, `${part}.sock`)}`);
      return {
        program: join(await installSeaweed(), 'weed'),
        args: [...args, `-dir=${cwd}`, ...sockets],
        cwd,
        env,
      };
    },
    isReady: () => answersOk(`http://${LOOPBACK}:${port}/healthz`),
    stopSignal: 'SIGKILL', // An orderly end takes many seconds.
  });
}
