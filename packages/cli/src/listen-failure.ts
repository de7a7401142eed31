import type { HostPort } from '@hedgerow/config';
import { reasonOf } from '@hedgerow/runtime';

const CAUSES: Readonly<Record<string, string>> = {
  EADDRINUSE: 'the port is taken by another program',
  EADDRNOTAVAIL: 'that is not an address of this machine',
  EACCES: 'this user may not open that port',
};

export function listenFailure(
  key: string,
  { host, port }: HostPort,
): (error: NodeJS.ErrnoException) => never {
  return (error) => {
    throw new Error(
      `cannot listen on ${host}:${port}: ${CAUSES[error.code ?? ''] ?? reasonOf(error)}. Change ${key}`,
    );
  };
}
